//! Names of topics and queues, and the patterns that select them.

use std::fmt;
use std::str::FromStr;

/// The longest name or pattern, in bytes.
pub const MAX_NAME_LEN: usize = 255;

/// Why a name or pattern was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    /// It has no characters.
    #[error("a name cannot be empty")]
    Empty,
    /// It has this many bytes.
    #[error("a name of {0} bytes is too long: the limit is {MAX_NAME_LEN}")]
    TooLong(usize),
    /// It could drive the terminal that shows it.
    #[error("{0:?} holds a control character: use printable text")]
    Control(String),
    /// Only a pattern may hold a wildcard.
    #[error("{0:?} has a wildcard as a level: `+` and `#` are for subscribing, so name one topic")]
    Wildcard(String),
}

/// Checks the name of a topic or queue.
pub fn check_name(name: &str) -> Result<(), NameError> {
    check_text(name)?;
    if name.split('/').any(|level| level == "+" || level == "#") {
        return Err(NameError::Wildcard(name.into()));
    }
    Ok(())
}

fn check_text(text: &str) -> Result<(), NameError> {
    match text.len() {
        0 => Err(NameError::Empty),
        len if len > MAX_NAME_LEN => Err(NameError::TooLong(len)),
        _ if text.contains(char::is_control) => Err(NameError::Control(text.into())),
        _ => Ok(()),
    }
}

/// Selects names. `/` separates levels, `+` is one level, and `#` is any number, even none.
///
/// A wildcard counts only as a whole level, and may stand anywhere.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(String);

impl Pattern {
    /// Checks `text` and makes a pattern of it.
    pub fn new(text: &str) -> Result<Self, NameError> {
        check_text(text).map(|()| Self(text.into()))
    }

    /// Whether this pattern selects `name`.
    pub fn matches(&self, name: &str) -> bool {
        let (mut pattern, mut name) = (self.0.split('/'), name.split('/'));
        // Only the latest `#` ever needs to take more levels, which keeps matching quadratic.
        let mut retry = None;
        loop {
            match (pattern.next(), name.clone().next()) {
                (None, None) => return true,
                (Some("#"), _) => retry = Some((pattern.clone(), name.clone())),
                (Some(wanted), Some(level)) if wanted == "+" || wanted == level => {
                    name.next();
                }
                _ => {
                    let Some((after_wildcard, rest)) = &mut retry else { return false };
                    if rest.next().is_none() {
                        return false;
                    }
                    (pattern, name) = (after_wildcard.clone(), rest.clone());
                }
            }
        }
    }
}

impl FromStr for Pattern {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        Self::new(text)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_match_whole_levels() {
        for (pattern, name, expected) in [
            ("a/b", "a/b", true),
            ("a/b", "a/b/c", false),
            ("a/+", "a/b", true),
            ("a/+", "a", false),
            ("a/+", "a/", true),
            ("a/#", "a", true),
            ("a/#", "a/b/c", true),
            ("a/#", "ab", false),
            ("#/z", "a/z/z", true),
            ("a/#/c/+", "a/c/b/c/d", true),
            ("a/#/c", "a/c/b", false),
            ("USA#", "USA/x", false),
            ("USA#", "USA#", true),
        ] {
            assert_eq!(Pattern::new(pattern).unwrap().matches(name), expected, "{pattern} {name}");
        }
    }

    #[test]
    fn bad_names_are_refused() {
        assert_eq!(check_name(""), Err(NameError::Empty));
        assert_eq!(check_name(&"x".repeat(256)), Err(NameError::TooLong(256)));
        assert!(matches!(check_name("a\x1b[2J"), Err(NameError::Control(_))));
        assert!(matches!(check_name("a/#"), Err(NameError::Wildcard(_))));
        assert_eq!(check_name("prix/€+"), Ok(()));
    }
}
