//! `tickwire keygen`.

use crate::report::say;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Debug, clap::Args)]
pub struct Keygen {
    /// The file to create, for its owner alone. One that exists is left as it is
    file: PathBuf,
}

impl Keygen {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        tickwire::create_key_file(&self.file)?;
        let file = self.file.display();
        say(format_args!(
            "wrote a key: copy it to each host, and add key-file={file} to the channel"
        ));
        Ok(ExitCode::SUCCESS)
    }
}
