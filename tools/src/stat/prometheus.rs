//! A sample in Prometheus's text format.

use super::entry::{Entry, Figure, Kind, Unit};
use super::monitor::Sample;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn text(sample: &Sample) -> String {
    let mut text = String::new();
    for kind in Kind::ALL {
        let entries = Vec::from_iter(sample.of_kind(kind).map(|entry| (entry, labels(entry))));
        let Some((first, _)) = entries.first() else { continue };
        // A metric's lines must stand together, and entries of one kind have the same figures.
        for (index, Figure { name, meaning, unit, .. }) in first.figures.iter().enumerate() {
            let (suffix, form) = match unit {
                Unit::Total => ("_total", "counter"),
                Unit::Level => ("", "gauge"),
                Unit::Nanoseconds => ("_seconds", "gauge"),
            };
            let metric = format!("tickwire_{}_{name}{suffix}", kind.name());
            text += &format!("# HELP {metric} {meaning}\n# TYPE {metric} {form}\n");
            for (entry, labels) in &entries {
                let value = match entry.figures[index].value {
                    nanos if *unit == Unit::Nanoseconds => (nanos as f64 / 1e9).to_string(),
                    count => count.to_string(),
                };
                text += &format!("{metric}{{{labels}}} {value}\n");
            }
        }
    }
    text
}

fn labels(entry: &Entry) -> String {
    let pair = |(name, value): &(&str, String)| {
        // The format has no escape for most control characters, and they could drive a terminal.
        let value = crate::report::Printable(value.as_bytes()).to_string();
        format!("{name}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\""))
    };
    Vec::from_iter(entry.labels.iter().filter(|label| !label.1.is_empty()).map(pair)).join(",")
}
