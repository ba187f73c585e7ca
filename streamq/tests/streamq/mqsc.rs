use tickwire_streamq::mqsc::{Outcome, is_unfinished};

use super::*;

fn attribute(manager: &Scratch, object: &str, keyword: &str) -> String {
    let report = manager.mqsc(format!("DISPLAY {object} {keyword}")).unwrap();
    report.responses[0].shown[0].last().unwrap().1.clone()
}

/// In the style of a configuration dump.
const DUMP: &str = "\
* Saved configuration
ALTER QMGR +
*  ALTDATE(2026-01-05) +
   CCSID(1208) +
   FORCE
DEFINE QLOCAL('Orders.In') +
*  ALTDATE(2026-01-05) +
   BOQNAME(' ') +

   CAPEXPRY(NOLIMIT) +
*  CURDEPTH(0) +
   CLUSTER(' ') +
   CUSTOM('CAPEXPRY(600)') +
   DEFPSIST(YES) +
   DESCR('It''s (really) f+
      ine; * and -
 spaced, für alle') +
   maxdepth (77), NOTRIGGER +
   SHARE +
   REPLACE
DEFINE QLOCAL('SYSTEM.DEFAULT.LOCAL.QUEUE') MAXMSGL(99) REPLACE
DEFINE TOPIC('SYSTEM.BASE.TOPIC') TOPICSTR('') REPLACE
ALTER SUB('SYSTEM.DEFAULT.SUB') TOPICSTR('') DEST(' ') DESTCORL(000000000000000000000000000000000000000000000000)
SET AUTHREC PROFILE('self') GROUP('mqm') OBJTYPE(QMGR) AUTHADD(ALTUSR,CHG)
DEFINE SERVICE(X) STARTARG(+QMNAME+) +
   STOPARG(+MQ_SERVER_PID+)
def ql(plain); def sub('a b') topicstr('x') dest(plain) destcorl(414d51)
END
DEFINE QLOCAL(AFTER)";

fn run_dump(script: &[u8]) -> (Scratch, Vec<String>) {
    let manager = Scratch::new("");
    let mut responses = manager.mqsc(script).unwrap().responses;
    responses.extend(manager.mqsc("DIS Q(*) ALL").unwrap().responses);
    (manager, responses.iter().map(ToString::to_string).collect())
}

#[test]
fn a_dump_goes_through_and_says_what_was_left_out() {
    let (manager, responses) = run_dump(DUMP.as_bytes());
    let expected = [
        "line 2: ALTER QMGR: not applied: the queue manager has no attribute here but DEADQ",
        "line 6: DEFINE QLOCAL(Orders.In): created; not applied, as not honoured: CLUSTER( )",
        "line 21: DEFINE QLOCAL(SYSTEM.DEFAULT.LOCAL.QUEUE): replaced",
        "line 22: DEFINE TOPIC(SYSTEM.BASE.TOPIC): replaced",
        "line 23: ALTER SUB(SYSTEM.DEFAULT.SUB): changed",
        "line 24: SET AUTHREC: not applied: it has no meaning here",
        "line 25: DEFINE SERVICE(X): not applied: it has no meaning here",
        "line 27: DEF QL(PLAIN): created",
        "line 27: DEF SUB(a b): created",
    ];
    assert_eq!(responses[..responses.len() - 1], expected);
    let orders = |keyword| attribute(&manager, "QL('Orders.In')", keyword);
    assert_eq!(orders("DESCR"), "It's (really) fine; * and  spaced, für alle");
    assert_eq!(["MAXDEPTH", "CAPEXPRY", "DEFPSIST"].map(orders), ["77", "600", "YES"]);
    assert_eq!(attribute(&manager, "QL(PLAIN)", "MAXMSGL"), "99");
    assert_eq!(attribute(&manager, "SUB('a b')", "DESTCORL"), format!("{:0<48}", "414D51"));
}

#[test]
fn the_way_a_script_was_saved_makes_no_difference() {
    let windows = format!("\u{feff}{}\r\n", DUMP.replace('\n', "\r\n"));
    for saved in [
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        DUMP.replace("\nSET", "\n\u{feff}SET").into_bytes(),
        DUMP.replace('\n', "\r").into_bytes(),
        DUMP.replace('\n', " \t\n").into_bytes(),
        [b"* \xa9 in Latin-1", DUMP.as_bytes()].concat(),
    ] {
        assert_eq!(run_dump(&saved).1, run_dump(DUMP.as_bytes()).1);
    }
}

#[test]
fn a_mistake_gives_its_line_and_cause_and_stops_nothing() {
    for (command, cause) in [
        (&b"DEFIN QLOCAL(A)"[..], "did you mean DEFINE?"),
        (b"DEFINE QLOCL(A)", "did you mean QLOCAL?"),
        (b"DEFINE QLOCAL(A) MAXDEPHT(5)", "did you mean MAXDEPTH?"),
        (b"DEFINE QLOCAL(A) MAXDEPTH(5) MAXDEPTH(6)", "given twice"),
        (b"DEFINE QLOCAL(A) MAXDEPTH(5,000)", "a whole number"),
        (b"DEFINE QLOCAL(A) MAXDEPTH(-1)", "a whole number"),
        (b"DEFINE QLOCAL(A) CAPEXPRY(0)", "tenths of a second"),
        (b"DEFINE QLOCAL(A) STRMQOS(ALWAYS)", "BESTEF or MUSTDUP"),
        (b"DEFINE QLOCAL(A) STREAMQ", "needs a value"),
        (b"DEFINE QLOCAL(A) DESCR('open)", "never closed"),
        (b"DEFINE QLOCAL(A", "no closing bracket"),
        (b"DEFINE QLOCAL(\"A\")", "wrong kind of quotes"),
        (b"DEFINE QLOCAL(A) DESCR('f\xfcr')", "not UTF-8"),
        (b"DEFINE QLOCAL('\x1b[2J')", r"QLOCAL(\u{1b}[2J)"),
        (b"DEFINE QLOCAL(A234567890123456789012345678901234567890123456789)", "1 to 48"),
        (b"DEFINE QLOCAL(A) + MAXDEPTH(5)", "last character"),
        (b"DEFINE QLOCAL(A) +\nDEFINE QLOCAL(B)", "a + too many"),
        (b"MAXDEPTH(5)", "lack a final +"),
        (b"DEFINE QALIAS(A) STREAMQ(B)", "not an attribute of a QALIAS"),
        (b"DEFINE QLOCAL(FIRST)", "add REPLACE"),
        (b"DEFINE QALIAS(FIRST) REPLACE", "is a QLOCAL"),
        (b"DEFINE TOPIC(T) TOPICSTR('a/#')", "wildcard"),
        (b"DEFINE SUB(S) TOPICSTR(T)", "DEST"),
        (b"ALTER QLOCAL(A) MAXDEPTH(5)", "2085"),
        (b"D\0E\0F\0", "UTF-16"),
        (b"DIS QL(*) WHERE(CURDEPTH GT 1,000)", "a whole number"),
        (b"DIS QL(*) WHERE(MAXDEPTH GT)", "a whole number"),
        (b"DELETE QLOCAL(FIRST) PRUGE", "does not belong"),
    ] {
        let manager = Scratch::new("");
        let report =
            manager.mqsc([b"DEF QL(FIRST)\n\n", command, b"\nDEF QL(LAST)"].concat()).unwrap();
        let said = report.responses[1].to_string();
        assert!(
            said.starts_with("line 3: ") && said.contains("failed: ") && said.contains(cause),
            "{said}"
        );
        assert!(manager.say("DIS Q(*)").contains("2 found"), "{said}");
    }
}

#[test]
fn a_command_that_is_cut_short_is_not_run() {
    let script = "DEFINE QLOCAL(A) +\n* a comment\n";
    assert!(is_unfinished(script) && !is_unfinished("DEFINE QLOCAL(A)\n* a comment +\n"));
    assert!(Scratch::new("").say(script).contains("cut short"));
}

#[test]
fn alter_keeps_replace_resets_and_like_copies() {
    let manager = Scratch::new(
        "DEF QL(A) MAXDEPTH(7) MAXMSGL(8); ALTER QL(A) MAXMSGL(9); DEF QL(B) LIKE(A) BOTHRESH(2)",
    );
    let limits = |queue| {
        ["MAXDEPTH", "MAXMSGL", "CURDEPTH"].map(|keyword| attribute(&manager, queue, keyword))
    };
    let (mut session, a) = manager.open("A");
    session.put(a, b"kept").unwrap();
    assert_eq!([limits("QL(A)"), limits("QL(B)")], [["7", "9", "1"], ["7", "9", "0"]]);
    manager.run("DEF QL(A) MAXMSGL(10) REPLACE");
    assert_eq!(limits("QL(A)"), ["5000", "10", "1"]);
}

#[test]
fn a_blank_custom_says_so_if_a_cap_stays() {
    let manager = Scratch::new("DEF QL(A) CUSTOM(' '); ALTER QL(A) CUSTOM('CAPEXPRY(600)')");
    assert!(manager.say("ALTER QL(A) CUSTOM(' ')").contains("CAPEXPRY(600) stays"));
    manager.run("ALTER QL(A) CUSTOM('') CAPEXPRY(NOLIMIT)");
}

#[test]
fn display_chooses_by_name_type_and_condition() {
    let manager =
        Scratch::new("DEF QL(APP.1); DEF QL(APP.2); DEF QA(APP.X) TARGQ(APP.2); DEF QL(OTHER)");
    let (mut session, alias) = manager.open("APP.X");
    session.put(alias, b"").unwrap();
    let names = |command: &str| {
        let shown = manager.mqsc(command).unwrap().responses.remove(0).shown;
        Vec::from_iter(shown.into_iter().map(|mut pairs| pairs.remove(0).1)).join(" ")
    };
    assert_eq!(names("DIS Q(APP*)"), "APP.1 APP.2 APP.X");
    assert_eq!(names("DIS QL(APP*)"), "APP.1 APP.2");
    assert_eq!(names("DIS Q(*) TYPE(QALIAS)"), "APP.X");
    assert_eq!(names("DIS QS(*) TYPE(QUEUE) WHERE(CURDEPTH GT 0)"), "APP.2");
    assert_eq!(names("DIS Q(*) WHERE(TARGET LK 'APP*')"), "APP.X");
    assert_eq!(names("DIS QL(OTHER) CURDEPTH TRIGTYPE"), "OTHER");
    let status = manager.say("DISPLAY QSTATUS(APP.2) CURDEPTH");
    assert!(
        status.split_whitespace().skip(6).eq(["QUEUE(APP.2)", "TYPE(QUEUE)", "CURDEPTH(1)"]),
        "{status}"
    );
}

#[test]
fn mangled_scripts_get_answers() {
    let (manager, mut random) = (Scratch::new(""), fastrand::Rng::with_seed(9));
    for _ in 0..100 {
        let mut script = DUMP.as_bytes().to_vec();
        for _ in 0..20 {
            let at = random.usize(..script.len());
            script[at] = *random.choice(b"'()+-*;,\n \xff").unwrap();
        }
        assert!(!manager.mqsc(script).unwrap().responses.is_empty());
    }
    QueueManager::open(manager.directory()).expect("what was saved is valid");
}

#[test]
#[ignore = "needs ../shared"]
fn ibms_own_scripts_go_through() {
    let scripts = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/mqsc");
    for (name, commands, objects) in [
        ("dev-config", 23, 6),
        ("event-automation", 7, 5),
        ("metrics-service", 4, 0),
        ("sender-config", 5, 2),
    ] {
        let manager = Scratch::new("");
        let responses = manager
            .mqsc(std::fs::read(format!("{scripts}/{name}.mqsc")).unwrap())
            .unwrap()
            .responses;
        let count = |wanted: fn(&Outcome) -> bool| {
            responses.iter().filter(|said| wanted(&said.outcome)).count()
        };
        assert_eq!(count(|outcome| matches!(outcome, Outcome::Failed(_))), 0, "{responses:#?}");
        assert_eq!(
            (responses.len(), count(|outcome| !matches!(outcome, Outcome::NotApplied(_)))),
            (commands, objects)
        );
    }
}
