use std::io;

/// Why test hosts could not be made or changed.
#[derive(thiserror::Error)]
pub enum Error {
    /// This process may not make network namespaces.
    #[error(
        "cannot make test hosts, because this system forbids the namespaces they need: {0}. \
         Run as root, or allow user namespaces (`sysctl user.max_user_namespaces=10000`; on Ubuntu \
         `sysctl kernel.apparmor_restrict_unprivileged_userns=0`; in Docker `--privileged`)"
    )]
    Forbidden(io::Error),
    /// One step failed.
    #[error("cannot {action}: {cause}")]
    Failed {
        /// What was tried.
        action: String,
        /// What the system said.
        cause: io::Error,
    },
}

// Tests unwrap these errors, and the remedy should be what they print.
impl std::fmt::Debug for Error {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, formatter)
    }
}

/// The result of making or changing test hosts.
pub type Result<T> = std::result::Result<T, Error>;

pub(crate) trait Attempt<T> {
    /// Names what was tried, in words that follow "cannot".
    fn trying_to(self, action: impl Into<String>) -> Result<T>;
}

impl<T> Attempt<T> for io::Result<T> {
    fn trying_to(self, action: impl Into<String>) -> Result<T> {
        self.map_err(|cause| Error::Failed { action: action.into(), cause })
    }
}
