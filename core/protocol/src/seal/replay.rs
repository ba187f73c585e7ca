//! Which of one sender's datagrams have been opened before.

/// An endpoint reads two sockets, so a datagram may be overtaken by a whole window of frames.
const WORDS: u64 = 128;

/// A sliding bitmap over the sender's counter. Whatever has slid out counts as seen.
#[derive(Debug)]
pub(super) struct ReplayWindow {
    newest_word: u64,
    seen: Box<[u64; WORDS as usize]>,
}

impl Default for ReplayWindow {
    fn default() -> Self {
        Self { newest_word: 0, seen: Box::new([0; WORDS as usize]) }
    }
}

impl ReplayWindow {
    /// Records `counter`, and says whether it is new.
    #[inline]
    pub fn admit(&mut self, counter: u64) -> bool {
        let (word, bit) = (counter / 64, 1 << (counter % 64));
        if word + WORDS <= self.newest_word {
            return false;
        }
        for stale in (self.newest_word + 1..=word).take(WORDS as usize) {
            self.seen[(stale % WORDS) as usize] = 0;
        }
        self.newest_word = self.newest_word.max(word);
        let seen = &mut self.seen[(word % WORDS) as usize];
        let is_new = *seen & bit == 0;
        *seen |= bit;
        is_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn admits_each_recent_counter_once() {
        let mut random = fastrand::Rng::with_seed(2);
        let (mut window, mut seen) = (ReplayWindow::default(), std::collections::HashSet::new());
        let mut newest = 0;
        for _ in 0..100_000 {
            newest += if random.u8(..) == 0 { random.u64(..20_000) } else { 1 };
            assert_eq!(window.admit(newest), seen.insert(newest));
            let late = newest.saturating_sub(random.u64(..8000));
            assert_eq!(window.admit(late), seen.insert(late));
        }
        assert!(!window.admit(newest - 9000));
    }
}
