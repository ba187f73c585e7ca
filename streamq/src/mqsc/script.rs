//! From a script's text to its commands, and from a command to its words.

/// One command, with its continuations joined and its comments left out.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Statement {
    /// The line on which it begins, counted from 1.
    pub line: usize,
    pub text: String,
    /// False if the script ends where more of the command should follow.
    pub is_whole: bool,
}

pub(super) fn statements(script: &str) -> Vec<Statement> {
    let mut reader = Reader::default();
    let lines = script.lines().flat_map(|line| line.trim_end_matches('\r').split('\r'));
    lines.enumerate().for_each(|(index, line)| reader.read(index + 1, line));
    reader.end_command(false);
    reader.done
}

#[derive(Default)]
struct Reader {
    done: Vec<Statement>,
    open: Option<Statement>,
    in_quotes: bool,
    /// The previous line ended in `-`, so this one counts from its first column.
    keeps_indent: bool,
}

impl Reader {
    fn read(&mut self, number: usize, line: &str) {
        // Files that were joined keep their byte-order marks.
        let line = line.trim_start_matches('\u{feff}').trim_end();
        let mut rest = if self.keeps_indent { line } else { line.trim_start() };
        if line.starts_with('*') || !self.in_quotes && line.trim_start().starts_with('*') {
            return;
        }
        while !rest.is_empty() {
            let end = rest.find(|character| {
                self.in_quotes ^= character == '\'';
                character == ';' && !self.in_quotes
            });
            let continued = rest.strip_suffix(['+', '-']).filter(|_| end.is_none());
            let text = continued.unwrap_or(&rest[..end.unwrap_or(rest.len())]);
            let begun = || Statement { line: number, text: String::new(), is_whole: true };
            self.open.get_or_insert_with(begun).text.push_str(text);
            if continued.is_some() {
                self.keeps_indent = rest.ends_with('-');
                return;
            }
            self.end_command(true);
            let after = end.map_or("", |end| rest[end + 1..].trim_start());
            rest = if after.starts_with('*') { "" } else { after };
        }
    }

    fn end_command(&mut self, is_whole: bool) {
        let ended = self.open.take().filter(|statement| !statement.text.trim().is_empty());
        self.done.extend(ended.map(|statement| Statement { is_whole, ..statement }));
        (self.in_quotes, self.keeps_indent) = (false, false);
    }
}

/// `KEYWORD` or `KEYWORD(value)`.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Word {
    pub keyword: String,
    /// Without its quotes, and in upper case where it had none.
    pub value: Option<String>,
}

impl Word {
    /// Whether it has brackets with nothing in them but blanks.
    pub fn is_blank(&self) -> bool {
        self.value.as_ref().is_some_and(|value| value.trim().is_empty())
    }
}

impl std::fmt::Display for Word {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.keyword)?;
        self.value.iter().try_for_each(|value| write!(f, "({value})"))
    }
}

/// A command's words, up to the first that cannot be read.
pub(super) struct Words<'a>(pub &'a str);

impl Iterator for Words<'_> {
    type Item = Result<Word, String>;

    fn next(&mut self) -> Option<Self::Item> {
        let is_gap = |character: char| character.is_whitespace() || character == ',';
        let text = std::mem::take(&mut self.0).trim_start_matches(is_gap);
        let first = text.chars().next()?;
        let length = text.find(|character: char| !character.is_ascii_alphanumeric());
        let (keyword, rest) = text.split_at(length.unwrap_or(text.len()));
        if keyword.is_empty() {
            return Some(Err(match first {
                '+' | '-' => {
                    format!("{first} continues a command only as the last character of a line")
                }
                _ => format!("found {first:?} where a keyword should be"),
            }));
        }
        let keyword = keyword.to_ascii_uppercase();
        let Some(inside) = rest.trim_start().strip_prefix('(') else {
            self.0 = rest;
            return Some(Ok(Word { keyword, value: None }));
        };
        Some(match value(inside) {
            Ok((value, rest)) => {
                self.0 = rest;
                Ok(Word { keyword, value: Some(value) })
            }
            Err(why) => Err(format!("{keyword} {why}")),
        })
    }
}

/// Reads up to the closing bracket, and returns what follows it too.
fn value(text: &str) -> Result<(String, &str), &'static str> {
    let (mut value, mut in_quotes, mut depth) = (String::new(), false, 0);
    // Blanks after the last quoted or visible character are not part of the value.
    let mut kept = 0;
    let text = text.trim_start();
    let mut characters = text.char_indices().peekable();
    while let Some((at, character)) = characters.next() {
        match (character, in_quotes) {
            ('\'', true) if characters.next_if(|next| next.1 == '\'').is_some() => value.push('\''),
            ('\'', _) => in_quotes = !in_quotes,
            ('\u{fffd}', _) => {
                return Err("holds bytes that are not UTF-8; save the script as UTF-8");
            }
            (_, true) => value.push(character),
            ('"' | '‘' | '’' | '“' | '”', _) => {
                return Err(
                    "has the wrong kind of quotes; MQSC uses only the plain single quote '",
                );
            }
            (')', _) if depth == 0 => {
                value.truncate(kept);
                return Ok((value, &text[at + 1..]));
            }
            _ => {
                depth += i32::from(character == '(') - i32::from(character == ')');
                value.extend(character.to_uppercase());
            }
        }
        if in_quotes || !character.is_whitespace() {
            kept = value.len();
        }
    }
    Err(if in_quotes { "has a quote that is never closed" } else { "has no closing bracket" })
}
