use anyhow::Result;

use super::ConfigFile;

#[derive(clap::Args)]
pub struct Forward {
    #[command(flatten)]
    config: ConfigFile,
    /// An Alertmanager, such as http://localhost:9093. Repeat it for each member of a cluster
    #[arg(long, value_name = "URL")]
    alertmanager: Vec<String>,
    /// Post each alert and verdict here; it may be repeated. A target with secrets belongs in the config's [forward]
    #[arg(long, value_name = "URL")]
    webhook: Vec<String>,
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9465")]
    listen: String,
}

impl Forward {
    pub fn run(self) -> Result<()> {
        let mut config = self.config.load()?;
        config.forward.add(&self.alertmanager, &self.webhook)?;
        crate::forward::run(config, &self.listen)
    }
}
