//! HTML in which text can only ever be text.

use std::fmt::{self, Display, Formatter, Write};

/// Shows a string with every character that has a meaning in markup escaped.
pub(super) struct Text<'a>(pub(super) &'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '<' | '>' | '&' | '"' | '\'' => write!(f, "&#{};", character as u32),
            _ => f.write_char(character),
        })
    }
}

/// Its first column is a name, and the others are figures.
pub(super) fn table<const N: usize>(
    columns: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let row = |tag: &str, cells: [&str; N]| {
        let cells = cells.map(|cell| format!("<{tag}>{}</{tag}>", Text(cell)));
        format!("<tr>{}</tr>\n", cells.concat())
    };
    let body: String = rows.map(|cells| row("td", cells.each_ref().map(String::as_str))).collect();
    format!("<table>\n{}{body}</table>", row("th", columns))
}

pub(super) fn definitions(pairs: &[(String, String)]) -> String {
    let pair = |(term, text): &(String, String)| {
        format!("<dt>{}</dt><dd>{}</dd>\n", Text(term), Text(text))
    };
    format!("<dl>\n{}</dl>", pairs.iter().map(pair).collect::<String>())
}

/// Half the page wide if it holds a chart.
pub(super) fn section(title: &str, note: &str, markup: impl Display) -> String {
    format!("<section><h2>{}</h2><p>{}</p>\n{markup}</section>\n", Text(title), Text(note))
}

pub(super) fn document(title: &str, subtitle: &str, sections: &[String]) -> String {
    let (title, subtitle, sections) = (Text(title), Text(subtitle), sections.concat());
    let style = include_str!("style.css");
    format!(
        r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title><style>{style}</style></head>
<body><header><b>tickwire bench</b><h1>{title}</h1><p>{subtitle}</p></header>
<main>{sections}</main></body></html>
"#
    )
}
