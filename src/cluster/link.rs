//! An encrypted connection between two holders of the engine's key: Noise NNpsk0 over TCP.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use driftline_client::SecretKey;
use driftline_operators::dataflow::Socket;
use driftline_operators::stored;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use snow::{HandshakeState, StatelessTransportState};

const PATTERN: &str = "Noise_NNpsk0_25519_ChaChaPoly_SHA256";
const LARGEST_FRAME: usize = u16::MAX as usize;
const SEAL_BYTES: usize = 16;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct Secret([u8; 32]);

impl Secret {
    /// An Ed25519 signature is the same each time, and this one is never shown.
    pub fn of(key: &SecretKey) -> Self {
        Self(Sha256::digest(key.sign(b"driftline/v1/cluster", b"")).into())
    }

    fn builder(&self) -> Result<snow::Builder<'_>> {
        Ok(snow::Builder::new(PATTERN.parse()?).psk(0, &self.0)?)
    }
}

#[derive(Default)]
struct Inflow {
    nonce: u64,
    plain: io::Cursor<Vec<u8>>,
}

struct Shared {
    tcp: TcpStream,
    noise: StatelessTransportState,
    inflow: Mutex<Inflow>,
    sent: Mutex<u64>,
    /// Keeps the frames of one message together.
    sending: Mutex<()>,
}

#[derive(Clone)]
pub struct Link(Arc<Shared>);

fn write_frame(
    mut tcp: &TcpStream,
    room: usize,
    seal: impl FnOnce(&mut [u8]) -> Result<usize, snow::Error>,
) -> io::Result<()> {
    let mut frame = vec![0; 2 + room];
    let length = seal(&mut frame[2..]).map_err(io::Error::other)?;
    frame[..2].copy_from_slice(&(length as u16).to_be_bytes());
    tcp.write_all(&frame[..2 + length])
}

fn read_frame(
    mut tcp: &TcpStream,
    open: impl FnOnce(&[u8], &mut [u8]) -> Result<usize, snow::Error>,
) -> io::Result<Vec<u8>> {
    let mut length = [0; 2];
    // That is how Linux reports a timeout on a socket.
    tcp.read_exact(&mut length).map_err(|error| {
        if error.kind() == io::ErrorKind::WouldBlock { io::ErrorKind::TimedOut.into() } else { error }
    })?;
    let mut frame = vec![0; u16::from_be_bytes(length).into()];
    tcp.read_exact(&mut frame)?;
    let mut plain = vec![0; frame.len()];
    let length = open(&frame, &mut plain).map_err(io::Error::other)?;
    plain.truncate(length);
    Ok(plain)
}

impl Link {
    pub fn dial(address: &str, secret: &Secret) -> Result<Self> {
        let attempts =
            address.to_socket_addrs()?.map(|address| TcpStream::connect_timeout(&address, HANDSHAKE_TIMEOUT));
        let tcp = attempts.reduce(Result::or).context("it has no address")??;
        Self::shake_hands(tcp, secret.builder()?.build_initiator()?)
            .context("it did not answer as a peer with the engine's key")
    }

    pub fn accept(tcp: TcpStream, secret: &Secret) -> Result<Self> {
        Self::shake_hands(tcp, secret.builder()?.build_responder()?)
    }

    fn shake_hands(tcp: TcpStream, mut handshake: HandshakeState) -> Result<Self> {
        tcp.set_nodelay(true)?;
        tcp.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
        while !handshake.is_handshake_finished() {
            if handshake.is_my_turn() {
                write_frame(&tcp, 128, |frame| handshake.write_message(&[], frame))?;
            } else {
                read_frame(&tcp, |frame, plain| handshake.read_message(frame, plain))?;
            }
        }
        let noise = handshake.into_stateless_transport_mode()?;
        Ok(Self(Arc::new(Shared {
            tcp,
            noise,
            inflow: Mutex::default(),
            sent: Mutex::default(),
            sending: Mutex::default(),
        })))
    }

    /// How long a read may wait.
    pub fn with_patience(self, patience: Option<Duration>) -> io::Result<Self> {
        self.0.tcp.set_read_timeout(patience).map(|()| self)
    }

    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        let (body, _whole) = (stored::encode(message), self.0.sending.lock());
        self.clone().write_all(&[&(body.len() as u64).to_be_bytes()[..], &body].concat())
    }

    pub fn receive<Message: DeserializeOwned>(&mut self) -> io::Result<Message> {
        let (mut length, mut body) = ([0; 8], Vec::new());
        self.read_exact(&mut length)?;
        self.take(u64::from_be_bytes(length)).read_to_end(&mut body)?;
        stored::decode(&body).map_err(io::Error::other)
    }

    /// Ends every read and write, on both sides.
    pub fn close(&self) {
        _ = self.0.tcp.shutdown(Shutdown::Both);
    }
}

impl Read for Link {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (Shared { tcp, noise, .. }, mut inflow) = (&*self.0, self.0.inflow.lock());
        if inflow.plain.position() == inflow.plain.get_ref().len() as u64 {
            match read_frame(tcp, |frame, plain| noise.read_message(inflow.nonce, frame, plain)) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(0),
                plain => *inflow = Inflow { nonce: inflow.nonce + 1, plain: io::Cursor::new(plain?) },
            }
        }
        inflow.plain.read(buffer)
    }
}

impl Write for Link {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        let (plain, mut sent) = (&buffer[..buffer.len().min(LARGEST_FRAME - SEAL_BYTES)], self.0.sent.lock());
        if !plain.is_empty() {
            *sent += 1;
            write_frame(&self.0.tcp, plain.len() + SEAL_BYTES, |frame| {
                self.0.noise.write_message(*sent - 1, plain, frame)
            })?;
        }
        Ok(plain.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Socket for Link {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(self.clone())
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.0.tcp.set_nonblocking(nonblocking)
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.0.tcp.shutdown(how)
    }
}
