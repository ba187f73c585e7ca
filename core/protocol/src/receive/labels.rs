//! Choosing messages by their label.

use rustc_hash::FxHashSet;

/// Which labelled messages a subscriber wants. Messages without a label are always delivered, and
/// those filtered out are not loss.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels(Choice);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum Choice {
    #[default]
    All,
    Listed(FxHashSet<u64>),
    AnyBit(u64),
}

impl Labels {
    /// Every message.
    pub fn all() -> Self {
        Self(Choice::All)
    }

    /// Messages whose label is one of these.
    pub fn only(labels: impl IntoIterator<Item = u64>) -> Self {
        Self(Choice::Listed(labels.into_iter().collect()))
    }

    /// Messages whose label, taken as a bitmap, shares a bit with `mask`.
    pub fn any_bit(mask: u64) -> Self {
        Self(Choice::AnyBit(mask))
    }

    /// Whether a message with this label is wanted.
    #[inline]
    pub fn selects(&self, label: Option<u64>) -> bool {
        label.is_none_or(|label| match &self.0 {
            Choice::All => true,
            Choice::Listed(labels) => labels.contains(&label),
            Choice::AnyBit(mask) => label & mask != 0,
        })
    }
}
