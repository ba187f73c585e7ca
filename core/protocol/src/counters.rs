//! What an endpoint has done since it opened.

macro_rules! counters {
    ($(#[doc = $help:literal] $name:ident,)*) => {
        /// Running totals of one endpoint.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Counters {
            $(#[doc = $help] pub $name: u64,)*
        }

        impl Counters {
            /// Each counter's name, meaning and value.
            pub fn iter(&self) -> impl Iterator<Item = (&'static str, &'static str, u64)> + use<> {
                [$((stringify!($name), $help.trim_start(), self.$name),)*].into_iter()
            }
        }

        impl std::ops::AddAssign for Counters {
            fn add_assign(&mut self, other: Self) {
                $(self.$name += other.$name;)*
            }
        }
    };
}

counters! {
    /// Messages accepted for sending.
    messages_sent,
    /// Frames sent for the first time.
    frames_sent,
    /// Bytes in those frames.
    bytes_sent,
    /// Frames that at least one receiver asked for again.
    frames_nacked,
    /// Frames sent again.
    repairs_sent,
    /// Heartbeats sent.
    heartbeats_sent,
    /// Statuses that arrived with a NACK in them.
    nacks_received,
    /// Messages handed to the application.
    messages_received,
    /// Messages covered by loss events.
    messages_lost,
    /// Frames that arrived for the first time, repairs included.
    frames_received,
    /// Bytes of messages in those frames.
    bytes_received,
    /// Frames that filled a gap.
    repairs_received,
    /// Frames that had arrived before.
    duplicates,
    /// Statuses sent, with or without a NACK.
    statuses_sent,
    /// Statuses sent with a NACK in them.
    nacks_sent,
    /// Datagrams dropped because they are not valid Tickwire packets.
    malformed,
    /// Datagrams dropped because they are of another protocol version.
    other_version,
    /// Packets dropped because their session is unknown, unproven or past a limit.
    strangers,
    /// Datagrams dropped because they are encrypted and this endpoint has no key.
    no_key,
    /// Datagrams dropped because they are not encrypted and this endpoint has a key.
    not_encrypted,
    /// Datagrams dropped because they were encrypted with another key, or altered.
    wrong_key,
    /// Encrypted datagrams dropped because they had arrived before.
    replayed,
    /// Datagrams that the kernel refused to send.
    send_errors,
    /// Datagrams that the kernel dropped because the socket buffer was full.
    socket_drops,
}
