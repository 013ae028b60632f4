use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;

use crate::failure::of_stdout;

#[derive(clap::Args)]
#[command(after_help = "To install them:
  driftline completions bash > ~/.local/share/bash-completion/completions/driftline
  driftline completions zsh > ~/.zfunc/_driftline   # with ~/.zfunc in fpath
  driftline completions fish > ~/.config/fish/completions/driftline.fish")]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        // The generator would panic on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Program::command(), "driftline", &mut script);
        std::io::stdout().write_all(&script).map_err(of_stdout)
    }
}
