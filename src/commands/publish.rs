use std::io::{BufWriter, StdoutLock, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use driftline_client::{Decoder, check_name};
use driftline_input::{Files, Item, TableOptions};
use driftline_operators::domain::Channel;
use serde_json::{Map, Value};

use crate::config::{Attestation, Config, load_key};
use crate::failure::{of_stdout, usage};
use crate::kafka::{Catalogue, Outbox};
use crate::publisher::{Message, Publisher, Signer};

const BAD_LINES_SHOWN: u64 = 20;
/// By default. So many fit in a message, whatever their channels are named.
const VALUES_IN_A_MESSAGE: usize = 4000;

#[derive(clap::Args)]
pub struct Publish {
    #[arg(long, value_name = "NAME")]
    pipeline: String,
    /// Tables of readings, or JSON Lines of messages; gzipped or not; oldest first. - is standard input
    #[arg(value_name = "FILE", required = true)]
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
    /// [default: 127.0.0.1:9092]
    #[arg(long, value_name = "HOST:PORT")]
    brokers: Option<String>,
    /// Readings of one stream under one signature [default: 1 from standard input, up to 100 from files]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=2000))]
    batch: Option<u16>,
    /// Send at most this many readings a second
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// Print the messages as JSON Lines, and send nothing
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    tables: TableOptions,
}

enum Way {
    Kafka(Outbox, String),
    Print(BufWriter<StdoutLock<'static>>),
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
        match &mut self.way {
            Way::Kafka(outbox, topic) => outbox.send(topic, &message.stream, &message.bytes),
            Way::Print(out) => out.write_all(&message.bytes).and_then(|()| out.write_all(b"\n")).map_err(of_stdout),
        }
    }

    fn finish(&mut self) -> Result<()> {
        match &mut self.way {
            Way::Kafka(outbox, _) => outbox.drain(),
            Way::Print(out) => out.flush().map_err(of_stdout),
        }
    }
}

impl Publish {
    pub fn run(self) -> Result<()> {
        let mut config = Config::for_pipeline(self.config.as_deref(), &self.pipeline)?;
        config.kafka.brokers = self.brokers.clone().unwrap_or(config.kafka.brokers);
        let signer = self.signer(&config)?;
        super::columns::declare(&mut config, &self.pipeline, &self.files, &self.tables)?;
        let channels = config.domain_of(&self.pipeline)?.1.profile().channels;
        let can_seal = signer.is_some() || config.pipelines[&self.pipeline].attestation == Attestation::None;
        let from_files = (VALUES_IN_A_MESSAGE / channels.len()).min(100) as u16;
        let batch = self.batch.unwrap_or(if self.files.iter().any(|file| file == "-") { 1 } else { from_files });
        let (mut publisher, mut sender) = (Publisher::new(signer, channels, batch.into()), self.sender(&config)?);

        let (mut decoder, mut bad_lines) = (Decoder::default(), 0);
        let read = Files { paths: &self.files, channels, options: &self.tables }.read(|origin, line, item| {
            let unsigned = || {
                usage(
                    "this pipeline takes only signed messages",
                    "give --actor, and make its key with `driftline keygen`",
                )
            };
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
            .and_then(|()| sender.finish());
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

    fn sender(&self, config: &Config) -> Result<Sender> {
        let way = if self.print {
            Way::Print(BufWriter::new(std::io::stdout().lock()))
        } else {
            let topic = config.input_topic(&self.pipeline);
            Catalogue::new(&config.kafka)?
                .ensure(std::slice::from_ref(&topic))
                .map_err(|error| anyhow!("{error:#}\n  help: see --brokers; nothing was sent"))?;
            Way::Kafka(Outbox::new(&config.kafka)?, topic)
        };
        Ok(Sender { way, rate: self.rate, began: Instant::now(), messages: 0, readings: 0 })
    }
}

/// A line of JSON as it stands and, unless it is signed, the body to sign.
fn open(decoder: &mut Decoder, line: &[u8], channels: &[Channel]) -> Result<(Message, Option<Map<String, Value>>)> {
    let decoded = decoder.decode(line)?;
    let readings = decoded.readings(&channels.iter().map(|channel| channel.name).collect::<Vec<_>>())?.times.len();
    let message = Message { stream: decoded.stream()?.into(), bytes: line.into(), readings };
    if decoded.seal().is_ok() {
        return Ok((message, None));
    }
    let mut body: Map<_, _> = serde_json::from_slice(line)?;
    if body.contains_key("signature") {
        decoded.seal()?;
    }
    body.remove("stream");
    Ok((message, Some(body)))
}
