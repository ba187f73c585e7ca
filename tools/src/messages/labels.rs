//! Labels on the command line.

use anyhow::{Context, Result};
use std::num::ParseIntError;
use std::str::FromStr;
use tickwire::{Labels, Route, Topic};

/// How `pub` labels its messages.
#[derive(Clone, Copy, Debug)]
pub enum Labelling {
    Fixed(u64),
    /// By the decimal number with which each message starts.
    Prefix,
}

impl FromStr for Labelling {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "prefix" => Ok(Self::Prefix),
            _ => number(text).map(Self::Fixed).map_err(|_| "give a number, or the word prefix"),
        }
    }
}

impl Labelling {
    pub fn route(self, message: &[u8]) -> Result<Route> {
        let label = match self {
            Self::Fixed(label) => label,
            Self::Prefix => {
                let digits = message.iter().take_while(|byte| byte.is_ascii_digit()).count();
                let label = String::from_utf8_lossy(&message[..digits]).parse().ok();
                label.context("--label prefix needs a number below 2^64 at its start")?
            }
        };
        Ok(Topic::FIRST.labelled(label))
    }
}

/// Which labels `sub` wants.
#[derive(Debug, clap::Args)]
pub struct LabelArgs {
    /// Of the labelled messages, take only those with one of these labels
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = number)]
    labels: Option<Vec<u64>>,
    /// Of the labelled messages, take only those whose label shares a bit with this, such as 0x14
    #[arg(long, value_name = "MASK", value_parser = number, conflicts_with = "labels")]
    label_mask: Option<u64>,
}

impl LabelArgs {
    pub fn choice(self) -> Labels {
        self.labels.map(Labels::only).or(self.label_mask.map(Labels::any_bit)).unwrap_or_default()
    }
}

fn number(text: &str) -> Result<u64, ParseIntError> {
    let text = text.trim();
    text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16))
}
