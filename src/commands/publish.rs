use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use driftline_client::{Decoder, check_name};
use driftline_input::{Files, Item, TableOptions};

use crate::config::{Attestation, Config, load_key};
use crate::failure::{usage, with_remedy};
use crate::follow::{Follow, Target};
use crate::publisher::{Destination, Message, Publisher, Signer, Way, open};

const BAD_LINES_SHOWN: u64 = 20;
/// By default. So many fit in a message, whatever their channels are named.
const VALUES_IN_A_MESSAGE: usize = 4000;

#[derive(clap::Args)]
pub struct Publish {
    /// tide, battery, flight, generic for any other sensor, or a pipeline of --config
    #[arg(long, value_name = "NAME")]
    pipeline: String,
    /// Tables of readings, or JSON Lines of messages; gzipped or not; oldest first. - is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Who signs, as the key registry names them. Messages that are signed already need none, and go as they are
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
    /// The actor's secret key [default: ACTOR.key]
    #[arg(long, value_name = "FILE", requires = "actor")]
    key: Option<PathBuf>,
    /// Take the brokers, the topic and the deployment from this config
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The Kafka brokers [default: 127.0.0.1:9092]
    #[arg(long, value_name = "HOST:PORT")]
    brokers: Option<String>,
    /// Readings of one stream under one signature [default: 1 from standard input, up to 100 otherwise]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=2000))]
    batch: Option<u16>,
    /// Send at most this many readings a second
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// Print the messages as JSON Lines, and send nothing
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    follow: Follow,
    #[command(flatten)]
    tables: TableOptions,
}

struct Sender {
    way: Way,
    rate: Option<u32>,
    began: Instant,
    messages: u64,
    readings: u64,
}

impl Sender {
    fn send(&mut self, message: Message) -> Result<()> {
        let due = self.rate.map(|rate| Duration::from_secs_f64(self.readings as f64 / f64::from(rate)));
        if let Some(early) =
            due.and_then(|due| due.checked_sub(self.began.elapsed())).filter(|early| early.as_millis() > 0)
        {
            std::thread::sleep(early);
        }
        (self.messages, self.readings) = (self.messages + 1, self.readings + message.readings as u64);
        self.way.send(&message.stream, &message.bytes)
    }
}

fn unsigned() -> anyhow::Error {
    usage("this pipeline takes only signed messages", "give --actor, and make its key with `driftline keygen`")
}

impl Publish {
    pub fn run(self) -> Result<()> {
        let mut config = Config::for_pipeline(self.config.as_deref(), &self.pipeline)?;
        if self.config.is_none() && std::path::Path::new("config.toml").exists() {
            eprintln!("Assumed: the default deployment and topics, not those of config.toml (--config)");
        }
        config.kafka.brokers = self.brokers.clone().unwrap_or(config.kafka.brokers);
        let signer = self.signer(&config)?;
        if !self.files.is_empty() {
            super::columns::declare(&mut config, &self.pipeline, &self.files, &self.tables)?;
        }
        let channels = config.domain_of(&self.pipeline)?.1.profile().channels;
        let can_seal = signer.is_some() || config.pipelines[&self.pipeline].attestation == Attestation::None;
        let usual = (VALUES_IN_A_MESSAGE / channels.len()).min(100) as u16;
        if self.files.is_empty() {
            if !can_seal && !self.follow.signed_only {
                return Err(unsigned());
            }
            let (kind, audience) = (config.kind_of(&self.pipeline), config.audience(&self.pipeline));
            let target = Target { pipeline: &self.pipeline, kind, audience, tables: &self.tables };
            // A live source's batch goes as it is at the end of each poll. One that was too large could never go.
            let publisher = Publisher::new(signer, channels, self.batch.unwrap_or(usual).min(usual).into());
            return self.follow.run(&target, publisher, self.destination(&config));
        }
        let batch = self.batch.unwrap_or(if self.files.iter().any(|file| file == "-") { 1 } else { usual });
        let (mut publisher, mut sender) = (Publisher::new(signer, channels, batch.into()), self.sender(&config)?);

        let (mut decoder, mut bad_lines) = (Decoder::default(), 0);
        let read = Files { paths: &self.files, channels, options: &self.tables }.read(|origin, line, item| {
            let message = match item {
                Item::BadRow(problem) => Err(anyhow::Error::msg(problem)),
                Item::Row(_) if !can_seal => return Err(unsigned()),
                Item::Row(row) => publisher.push(row.stream, row.time, row.values),
                Item::Message => match open(&mut decoder, line, channels) {
                    Ok((message, None)) => Ok(Some(message)),
                    Ok(_) if !can_seal => return Err(unsigned()),
                    Ok((message, Some(body))) => publisher.seal(&message.stream, &body, message.readings).map(Some),
                    Err(problem) => Err(problem),
                },
            };
            message.map(|message| message.map_or(Ok(()), |message| sender.send(message))).unwrap_or_else(|problem| {
                bad_lines += 1;
                if bad_lines <= BAD_LINES_SHOWN {
                    eprintln!(
                        "{}, line {}: {problem:#}",
                        self.files[origin.source as usize].display(),
                        origin.position
                    );
                }
                Ok(())
            })
        });
        // What came before a failure still goes out.
        let sent = publisher
            .flush()
            .and_then(|rest| rest.into_iter().try_for_each(|message| sender.send(message)))
            .and_then(|()| sender.way.finish());
        read?.iter().for_each(|assumption| eprintln!("Assumed: {assumption}"));
        sent?;
        let done = if let Way::Kafka(_, topic) = &sender.way { format!("Sent to {topic}") } else { "Printed".into() };
        eprintln!(
            "{done} in {:.2?}. Readings: {}, messages: {}",
            sender.began.elapsed(),
            sender.readings,
            sender.messages
        );
        ensure!(bad_lines == 0, "lines left out because they could not be read: {bad_lines}; all others were sent");
        Ok(())
    }

    fn signer(&self, config: &Config) -> Result<Option<Signer>> {
        let Some(actor) = self.actor.clone() else { return Ok(None) };
        check_name("--actor", &actor).map_err(|error| usage(error, "give the name that the key registry has"))?;
        let path = self.key.clone().unwrap_or_else(|| super::keygen::usual_path(&actor));
        let key = load_key(&path, "name the actor's secret key with --key, or make one with `driftline keygen`")?;
        Ok(Some(Signer { key, actor, audience: config.audience(&self.pipeline) }))
    }

    fn destination(&self, config: &Config) -> Destination {
        if self.print {
            return Destination::Stdout;
        }
        Destination::Kafka(Box::new(config.kafka.clone()), config.input_topic(&self.pipeline))
    }

    fn sender(&self, config: &Config) -> Result<Sender> {
        let way =
            self.destination(config).open().map_err(|error| with_remedy(error, "see --brokers; nothing was sent"))?;
        Ok(Sender { way, rate: self.rate, began: Instant::now(), messages: 0, readings: 0 })
    }
}
