//! Saying where one of a publisher's messages goes.

/// One of a publisher's topics. It means nothing to any other publisher.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Topic(pub(crate) u32);

impl Topic {
    /// The topic that the publisher was opened with.
    pub const FIRST: Self = Self(0);

    /// This topic, for a message that subscribers can choose by `label`.
    #[inline]
    pub fn labelled(self, label: u64) -> Route {
        Route { topic: self, label: Some(label) }
    }

    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// A topic, and perhaps a label. A plain [`Topic`] converts into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub(crate) topic: Topic,
    pub(crate) label: Option<u64>,
}

impl From<Topic> for Route {
    #[inline]
    fn from(topic: Topic) -> Self {
        Self { topic, label: None }
    }
}
