//! An MQTT 3.1.1 subscription that acknowledges a message only once its readings are on disk.

use std::time::Duration;

use anyhow::{Result, anyhow};
use driftline_operators::time::DAY;
use rumqttc::{
    AsyncClient, ConnectReturnCode, ConnectionError, Event, EventLoop, MqttOptions, Packet, PubAck, PubRec, Publish,
    QoS, SubAck, SubscribeFilter, SubscribeReasonCode,
};
use sha2::{Digest, Sha256};
use tokio::time::timeout;

use super::intake::Intake;
use super::options::Login;
use super::payload::Payloads;
use super::{Source, TICK};
use crate::failure::usage;

/// One sync to disk covers at most so many packets, or bytes of payload.
const BATCH: (usize, usize) = (1000, 4 << 20);
/// The protocol's own limit. A packet that was refused could not be acknowledged, and would come again for ever.
const LARGEST_PACKET: usize = 256 << 20;

pub struct Mqtt {
    pub options: MqttOptions,
    pub login: Option<Login>,
    pub payloads: Payloads,
}

impl Source for Mqtt {
    fn interval(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<()> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(self.follow(intake))
    }
}

/// rumqttc's errors quote their causes already.
fn explain(error: ConnectionError) -> anyhow::Error {
    use ConnectReturnCode::{BadClientId, BadUserNamePassword, NotAuthorized};
    match error {
        ConnectionError::ConnectionRefused(code @ (BadUserNamePassword | NotAuthorized | BadClientId)) => {
            usage(format!("the broker refused the connection: {code:?}"), "check --user, its password and --client-id")
        }
        ConnectionError::Tls(error) => anyhow!("{error}; see --ca-file"),
        error => anyhow!("{error}"),
    }
}

impl Mqtt {
    async fn follow(&mut self, intake: &mut Intake) -> Result<()> {
        let mut options = self.options.clone();
        options.set_manual_acks(true).set_max_packet_size(LARGEST_PACKET, LARGEST_PACKET);
        if let Some(login) = &self.login {
            options.set_credentials(&login.user, login.secret()?);
        }
        let (client, mut events) = AsyncClient::new(options, 1);
        events.network_options.set_tcp_nodelay(true);
        events.network_options.set_connection_timeout(20);
        let greeting = events.poll().await.map_err(explain)?;
        let is_resumed = matches!(greeting, Event::Incoming(Packet::ConnAck(greeting)) if greeting.session_present);
        let session = if is_resumed { "which kept the session" } else { "in a new session: nothing was kept for it" };
        tracing::info!("connected to the broker as {}, {session}", self.options.client_id());
        let filters = self.payloads.filters().map(|filter| SubscribeFilter::new(filter, QoS::AtLeastOnce));
        client.subscribe_many(Vec::from_iter(filters)).await?;

        // With no room, the broker keeps the messages until the next connection.
        while !intake.shared.is_stopping() && !intake.shared.is_full() {
            let mut answers = Vec::new();
            let gathered = self.gather(&mut events, intake, &mut answers).await;
            intake.commit()?;
            gathered?;
            send(&mut events, answers).await?;
            intake.forget(7 * DAY);
        }
        send(&mut events, vec![Packet::Disconnect]).await
    }

    /// Takes messages until there is a lull.
    async fn gather(&mut self, events: &mut EventLoop, intake: &mut Intake, answers: &mut Vec<Packet>) -> Result<()> {
        let (mut wait, mut packets, mut bytes) = (TICK, 0, 0);
        while packets < BATCH.0
            && bytes < BATCH.1
            && let Ok(event) = timeout(wait, events.poll()).await
        {
            (wait, packets) = (Duration::ZERO, packets + 1);
            match event.map_err(explain)? {
                Event::Incoming(Packet::SubAck(grants)) => {
                    self.check(&grants)?;
                    intake.health.works();
                }
                Event::Incoming(Packet::Publish(message)) => {
                    bytes += message.payload.len();
                    self.take(&message, intake);
                    answers.extend(match message.qos {
                        QoS::AtMostOnce => None,
                        QoS::AtLeastOnce => Some(Packet::PubAck(PubAck::new(message.pkid))),
                        QoS::ExactlyOnce => Some(Packet::PubRec(PubRec::new(message.pkid))),
                    });
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn check(&self, grants: &SubAck) -> Result<()> {
        for (filter, grant) in self.payloads.filters().zip(&grants.return_codes) {
            match grant {
                SubscribeReasonCode::Failure => {
                    return Err(usage(format!("the broker refused {filter:?}"), "let this user read that topic"));
                }
                SubscribeReasonCode::Success(QoS::AtMostOnce) => {
                    tracing::warn!("subscribed to {filter:?} at QoS 0 only, so an outage will lose messages");
                }
                SubscribeReasonCode::Success(_) => tracing::info!("subscribed to {filter:?}"),
            }
        }
        Ok(())
    }

    fn take(&mut self, message: &Publish, intake: &mut Intake) {
        // A retained message comes again at each connection, and is of unknown age.
        if message.retain {
            return;
        }
        // If an acknowledgement is lost, the message comes again under the same id, marked as a duplicate.
        if message.qos != QoS::AtMostOnce {
            let parts: [&[u8]; 4] = [&message.pkid.to_le_bytes(), message.topic.as_bytes(), b"\0", &message.payload];
            let digest = parts.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize();
            let receipt = u64::from_le_bytes(std::array::from_fn(|byte| digest[byte]));
            if message.dup && intake.memory.has_receipt(receipt) {
                return;
            }
            intake.memory.add_receipt(receipt);
        }
        if let Err(problem) = self.payloads.take(&message.topic, &message.payload, intake) {
            intake.leave_out(format_args!("a message on {:?}: {problem:#}", message.topic));
        }
    }
}

/// In one write, where the client's own `ack` would take one for each.
async fn send(events: &mut EventLoop, packets: Vec<Packet>) -> Result<()> {
    let Some(network) = &mut events.network else { return Ok(()) };
    let write = async {
        for packet in packets {
            network.write(packet).await?;
        }
        network.flush().await
    };
    Ok(timeout(Duration::from_secs(20), write).await??)
}
