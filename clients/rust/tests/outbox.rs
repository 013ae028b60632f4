//! The outbox, through restarts, torn writes and kills.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use driftline_client::{Chain, Decoder, Header, MESSAGE_TAG, Outbox, OutboxError, Seal, SecretKey, Sender};
use serde_json::{Value, json};
use tempfile::tempdir;

fn sender() -> Sender {
    let (actor_id, audience) = ("harbour".into(), "default/tide".into());
    Sender { key: SecretKey::from_seed([7; 32]), actor_id, audience, channels: vec!["level".into()] }
}

fn open(folder: &Path) -> Outbox {
    Outbox::open(folder, sender()).unwrap()
}

fn readings(level: usize, count: usize) -> Value {
    vec![json!({"timestamp": "2020-01-01T00:00:00Z", "level": level}); count].into()
}

fn drain(outbox: &mut Outbox) -> Vec<Vec<u8>> {
    let mut sent = Vec::new();
    while let batch @ [.., last] = &outbox.pending().unwrap()[..] {
        sent.extend(batch.iter().map(|pending| pending.bytes.clone()));
        outbox.acknowledge(last).unwrap();
    }
    sent
}

/// The first level in each message, once they are shown to be one unbroken chain for each stream.
fn levels(messages: &[Vec<u8>]) -> Vec<usize> {
    let (mut decoder, mut places) = (Decoder::default(), std::collections::HashMap::new());
    Vec::from_iter(messages.iter().map(|bytes| {
        let message = decoder.decode(bytes).unwrap();
        let seal = message.seal().unwrap();
        let link = seal.link;
        assert!(message.hash_matches(&seal) && seal.claim(&sender().key.public_key()).holds());
        let before = places.insert(message.stream().unwrap().to_owned(), (link.chain, link.seq + 1, link.leaf_hash));
        assert_eq!(before.unwrap_or((link.chain, 0, [0; 32])), (link.chain, link.seq, link.prev_hash));
        message.readings(&["level"]).unwrap().values[0] as usize
    }))
}

#[test]
fn chains_and_messages_outlast_restarts_and_rewrites_within_the_limit() {
    let (folder, mut sent, limit) = (tempdir().unwrap(), Vec::new(), 400_000);
    let mut outbox = open(folder.path()).with_limit(limit);
    for level in 0..120 {
        let stream = if level % 100 == 0 { "rare" } else { "busy" };
        if let Err(error) = outbox.sign(stream, &readings(level, 1000)) {
            assert!(matches!(error, OutboxError::Full { .. }), "{error}");
            let batch = outbox.pending().unwrap();
            for _ in 0..2 {
                outbox.acknowledge(&batch[2]).unwrap();
            }
            sent.extend(batch.into_iter().take(3).map(|pending| pending.bytes));
            outbox.sign(stream, &readings(level, 1000)).unwrap();
        }
        if level % 7 == 0 {
            drop(outbox);
            outbox = open(folder.path()).with_limit(limit);
        }
        assert!(folder.path().join("journal").metadata().unwrap().len() < 2 * limit + (1 << 20));
    }
    sent.extend(drain(&mut outbox));
    assert_eq!(levels(&sent), Vec::from_iter(0..120));
}

#[test]
fn a_torn_write_loses_only_the_message_that_was_being_signed() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("journal");
    let journal_after = |level| {
        open(folder.path()).sign("pier", &readings(level, 1)).unwrap();
        std::fs::read(&path).unwrap()
    };
    let (synced, whole) = (journal_after(0).len(), journal_after(9));
    for cut in (synced..whole.len()).step_by(23).chain([whole.len() - 1]) {
        let mut holed = whole.clone();
        holed[synced..=cut].fill(0);
        for torn in [&whole[..cut], &holed] {
            std::fs::write(&path, torn).unwrap();
            journal_after(1);
            assert_eq!(levels(&drain(&mut open(folder.path()))), [0, 1], "torn at {cut}");
        }
    }
}

#[test]
fn what_could_fork_a_chain_is_refused() {
    let folder = tempdir().unwrap();
    let refusal = |sender| Outbox::open(folder.path(), sender).unwrap_err().to_string();
    let mut outbox = open(folder.path());
    (0..40).for_each(|level| outbox.sign("pier", &readings(level, 1)).unwrap());
    assert_eq!(outbox.pending().unwrap().len(), 16);
    assert!(refusal(sender()).contains("open elsewhere"));
    drop(outbox);
    assert!(refusal(Sender { actor_id: "other".into(), ..sender() }).contains("harbour"));

    let path = folder.path().join("journal");
    let whole = std::fs::read(&path).unwrap();
    for (at, problem) in [(whole.len() / 2, "damaged at byte"), ("driftline outbox ".len(), "format 1")] {
        let mut changed = whole.clone();
        changed[at] ^= 3;
        std::fs::write(&path, &changed).unwrap();
        assert!(refusal(sender()).contains(problem));
        assert_eq!(std::fs::read(&path).unwrap(), changed);
    }
}

#[test]
#[ignore = "the process that the next test kills"]
fn gateway() {
    let Some(folder) = std::env::var_os("OUTBOX") else { return };
    let mut outbox = open(folder.as_ref());
    loop {
        outbox.sign("pier", &readings(outbox.waiting(), 20)).unwrap();
        println!("\nsigned {}", outbox.waiting());
    }
}

#[test]
fn whatever_was_signed_survives_a_kill() {
    let (folder, mut signed) = (tempdir().unwrap(), 0);
    for round in 0..10 {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "gateway", "--ignored", "--nocapture"]).env("OUTBOX", folder.path());
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut counts = lines.filter_map(|line| line.unwrap().strip_prefix("signed ")?.parse().ok());
        signed = counts.nth(round).unwrap();
        let while_alive = Outbox::open(folder.path(), sender());
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(matches!(while_alive, Err(OutboxError::InUse(_))));
        signed = counts.fold(signed, usize::max);
    }
    let levels = levels(&drain(&mut open(folder.path())));
    assert!(levels.len() >= signed && levels.iter().copied().eq(0..levels.len()));
}

fn vectors() -> Value {
    serde_json::from_str(include_str!("../../vectors.json")).unwrap()
}

#[test]
fn it_signs_the_shared_vectors() {
    let (vectors, folder) = (vectors(), tempdir().unwrap());
    let (path, copy) = (folder.path().join("a.key"), folder.path().join("b.key"));
    let text = |name: &str| vectors[name].as_str().unwrap();
    std::fs::write(&path, text("key_file")).unwrap();
    let key = SecretKey::load(&path).unwrap();
    key.save(&copy).unwrap();
    assert_eq!(std::fs::read_to_string(copy).unwrap(), text("key_file"));

    let mut chain =
        Chain::begin_at(text("audience"), text("actor_id"), text("stream"), vectors["chain"].as_u64().unwrap());
    for case in vectors["signed"].as_array().unwrap() {
        let bytes = chain.sign_body(&key, &case["body"]).unwrap();
        let message: Value = serde_json::from_slice(&bytes).unwrap();
        assert_eq!(case["canonical"], str::from_utf8(Decoder::default().decode(&bytes).unwrap().canonical()).unwrap());
        assert_eq!((&message["leaf_hash"], &message["signature"]), (&case["leaf_hash"], &case["signature"]));
        if let Some(expected) = case["message"].as_str() {
            assert_eq!(str::from_utf8(&bytes).unwrap(), expected);
        }
    }
}

#[test]
fn it_signs_the_shared_values() {
    let (vectors, key) = (vectors(), SecretKey::from_seed(std::array::from_fn(|index| index as u8)));
    let text = |name: &str| vectors[name].as_str().unwrap();
    let mut chain =
        Chain::begin_at(text("audience"), text("actor_id"), text("stream"), vectors["chain"].as_u64().unwrap());
    for case in vectors["values"].as_array().unwrap() {
        let value = const_hex::decode(case["value"].as_str().unwrap()).unwrap();
        assert_eq!(chain.sign_value(&key, &value).unwrap(), case["header"]);
    }
}

#[test]
fn no_change_to_a_header_or_its_value_goes_unseen() {
    let key = SecretKey::from_seed([1; 32]);
    let header = Chain::begin_at("default/tide", "harbour", "pier", 7).sign_value(&key, b"value").unwrap();
    let holds = |whole: &[u8]| {
        let (header, value) = whole.split_at(header.len());
        Header::parse(header).is_ok_and(|it| it.hash_matches(value) && it.seal.claim(&key.public_key()).holds())
    };
    let whole = [header.as_bytes(), b"value"].concat();
    assert!(holds(&whole));
    for (position, bit) in (0..whole.len()).flat_map(|position| [1, 2, 0x10, 0x80].map(|bit| (position, bit))) {
        let mut changed = whole.clone();
        changed[position] ^= bit;
        assert!(!holds(&changed), "bit {bit} of byte {position}");
    }
    let seal = Header::parse(header.as_bytes()).unwrap().seal;
    assert!(!Seal { tag: MESSAGE_TAG, ..seal }.claim(&key.public_key()).holds());
}

#[test]
fn values_wait_on_the_same_chain_as_messages() {
    let (folder, value) = (tempdir().unwrap(), b"\0\n\t\xFF");
    open(folder.path()).sign_value("pier", value).unwrap();
    let mut outbox = open(folder.path());
    outbox.sign("pier", &readings(1, 1)).unwrap();
    let [first, second] = &outbox.pending().unwrap()[..] else { panic!("two wait") };
    let header = Header::parse(first.seal.as_ref().unwrap().as_bytes()).unwrap();
    assert!(first.bytes == value && first.stream == "pier" && header.hash_matches(value) && second.seal.is_none());
    let link = Decoder::default().decode(&second.bytes).unwrap().seal().unwrap().link;
    assert_eq!((link.seq, link.prev_hash), (1, header.seal.link.leaf_hash));
    outbox.acknowledge(first).unwrap();
    assert_eq!(outbox.waiting(), 1);
}

#[test]
fn it_refuses_the_shared_vectors() {
    let folder = tempdir().unwrap();
    let mut outbox = open(folder.path());
    for case in vectors()["refused"].as_array().unwrap() {
        let error = outbox.sign_body(case["stream"].as_str().unwrap(), &case["body"]).unwrap_err().to_string();
        assert!(error.contains(case["error"].as_str().unwrap()), "{case}: {error}");
    }
    outbox.sign("pier", &readings(1, 1)).unwrap();
    assert_eq!(levels(&drain(&mut outbox)), [1]);
}

#[test]
#[ignore = "prints the figures in docs/messages.md"]
fn speed() {
    const MESSAGES: usize = 10_000;
    let time = |what: &str, work: &mut dyn FnMut()| {
        let began = Instant::now();
        work();
        println!("{what}: {:.0} messages/s", MESSAGES as f64 / began.elapsed().as_secs_f64());
    };
    for count in [1, 100] {
        let batch = Vec::from_iter((0..count).map(|index| {
            json!({"timestamp": format!("2020-01-01T00:{:02}:00Z", index % 60), "level": (1001 + index) as f64 / 1e3})
        }));
        let (folder, key, mut chain) = (tempdir().unwrap(), sender().key, Chain::begin("default/tide", "harbour", "0"));
        let mut outbox = open(folder.path());
        println!("{count} readings to a message");
        time("sign", &mut || (0..MESSAGES).for_each(|_| drop(chain.sign(&key, &batch).unwrap())));
        time("outbox", &mut || (0..MESSAGES).for_each(|it| outbox.sign(&(it % 100).to_string(), &batch).unwrap()));
        drop(outbox);
        time("reopen and drain", &mut || assert_eq!(drain(&mut open(folder.path())).len(), MESSAGES));
    }
}
