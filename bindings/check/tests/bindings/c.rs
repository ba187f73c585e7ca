use crate::{C, Scratch, run_alone, run_api_test, under_valgrind};
use std::fs;
use std::process::Command;
use tickwire_bindings_check::{Dialect, bindings};

fn header() -> String {
    fs::read_to_string(bindings().join("c/include/tickwire.h")).unwrap()
}

#[test]
fn the_header_is_current() {
    let config = cbindgen::Config::from_file(bindings().join("c/cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config);
    let generated = builder.with_src(bindings().join("c/src/lib.rs")).generate().unwrap();
    if std::env::var_os("UPDATE_HEADER").is_some() {
        generated.write_to_file(bindings().join("c/include/tickwire.h"));
    }
    let mut text = Vec::new();
    generated.write(&mut text);
    assert!(text == header().as_bytes(), "run this test again with UPDATE_HEADER=1");
}

#[test]
#[ignore = "needs a C compiler, pkg-config and valgrind"]
fn the_api_works_under_valgrind() {
    run_api_test(&mut under_valgrind(&C.compile("check/c/api.c", Dialect::C).unwrap()));
}

#[test]
#[ignore = "needs a C++ compiler and pkg-config"]
fn the_api_works_from_cpp_with_the_static_library() {
    let program = C.compile("check/c/api.c", Dialect::StaticCpp).unwrap();
    assert!(!run_alone(Command::new("ldd").arg(&program)).contains("tickwire"));
    run_api_test(&mut Command::new(program));
}

#[test]
#[ignore = "needs a C compiler, pkg-config and valgrind"]
fn the_examples_work_under_valgrind() {
    let example = |source| under_valgrind(&C.compile(source, Dialect::C).unwrap());
    assert_eq!(run_alone(&mut example("c/examples/orders.c")), "fills: filled buy 100\n");
    let scratch = Scratch::new();
    let printed = run_alone(example("c/examples/audit.c").arg(scratch.0.path()));
    assert_eq!(printed, "order: buy 100\ncopy: buy 100\n");
}

/// Calls each function of the header with nothing but zeros.
#[test]
#[ignore = "needs a C++ compiler and pkg-config"]
fn every_function_refuses_null() {
    let header = header();
    let functions = header.lines().filter_map(|line| line.strip_prefix("enum tw_status "));
    let names = Vec::from_iter(functions.filter_map(|line| Some(line.split_once('(')?.0)));
    assert!(names.len() > 50, "the header has only {names:?}");
    let calls = String::from_iter(names.iter().map(|name| format!("call({name}, \"{name}\");\n")));
    let source = format!(
        "#include <cstdio>
        #include <tickwire.h>
        template <class... A> void call(tw_status (*function)(A...), const char *name) {{
            if (function(A{{}}...) != TW_MISUSE) std::puts(name);
        }}
        int main() {{ {calls} }}"
    );
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("nulls.cpp"), source).unwrap();
    let program = C.compile(directory.path().join("nulls.cpp"), Dialect::StaticCpp).unwrap();
    assert_eq!(run_alone(&mut Command::new(program)), "");
}
