//! Builds C and Java programs against the bindings, as a user would, for tests and measurements.

use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The `bindings` directory.
pub fn bindings() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

/// Runs a command to its end, and returns its standard output if it succeeds.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {command:?}"))?;
    let printed = String::from_utf8(output.stdout)?;
    ensure!(output.status.success(), "{command:?} failed ({}): {printed}", output.status);
    Ok(printed)
}

/// How a C source file is built.
#[derive(Clone, Copy, Debug)]
pub enum Dialect {
    /// As C11, with the shared library.
    C,
    /// As C++17, with the static library.
    StaticCpp,
}

/// A directory with the bindings installed in it.
#[derive(Debug)]
pub struct Workshop {
    directory: PathBuf,
    /// Where Cargo has left the libraries.
    built: PathBuf,
}

impl Workshop {
    /// A workshop called `name`, inside `profile`, which is Cargo's directory for this build.
    pub fn new(profile: &Path, name: &str) -> Self {
        Self { directory: profile.join(name), built: profile.join("deps") }
    }

    fn script(&self, script: &str, output: &Path) -> Result<()> {
        std::fs::create_dir_all(&self.directory)?;
        let mut script = Command::new(bindings().join(script));
        output_of(script.arg(output).env("TICKWIRE_BUILT", &self.built)).map(drop)
    }

    /// Installs the C library.
    pub fn install_c(&self) -> Result<()> {
        self.script("c/install.sh", &self.directory)
    }

    /// Builds a program from `source`, which is relative to [`bindings`], and returns its path.
    pub fn compile(&self, source: impl AsRef<Path>, dialect: Dialect) -> Result<PathBuf> {
        let (source, libraries) = (bindings().join(source), self.directory.join("lib"));
        let name = source.file_stem().context("a source file has a name")?;
        let program = self.directory.join(name).with_extension(format!("{dialect:?}"));
        let (compiler, query) = match dialect {
            Dialect::C => ("cc -std=c11", "$(pkg-config --cflags --libs tickwire)"),
            Dialect::StaticCpp => (
                "c++ -std=c++17 -x c++",
                "-x none -Wl,--as-needed,--gc-sections,-S -l:libtickwire.a \
                 $(pkg-config --cflags --libs --static tickwire)",
            ),
        };
        // pkg-config quotes its answer for a shell.
        let line =
            format!(r#"eval "{compiler} -O2 -Wall -Wextra -Wpedantic -Werror \"\$@\" {query}""#);
        let mut shell = Command::new("sh");
        shell.args(["-c", &line, "sh"]).arg(source).arg("-o").arg(&program);
        shell.arg("-I").arg(bindings().join("c/examples"));
        shell.env("LD_RUN_PATH", &libraries).env("PKG_CONFIG_PATH", libraries.join("pkgconfig"));
        output_of(&mut shell).map(|_| program)
    }

    /// Builds the jar, and compiles `sources`, which are relative to [`bindings`], against it.
    pub fn build_java(&self, sources: &[&str]) -> Result<()> {
        let jar = self.directory.join("tickwire.jar");
        self.script("java/build.sh", &jar)?;
        let mut javac = Command::new("javac");
        javac.args(["--release", "17", "-d"]).arg(&self.directory).arg("-cp").arg(jar);
        output_of(javac.args(sources).current_dir(bindings())).map(drop)
    }

    /// The command that starts a JVM with those classes.
    pub fn java(&self) -> Command {
        let mut java = Command::new("java");
        java.args(["-cp", "tickwire.jar:."]).current_dir(&self.directory);
        java
    }
}
