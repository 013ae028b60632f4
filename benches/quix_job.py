"""The reference job on Quix Streams, exactly once. Arguments: BROKERS READINGS SCORES COMMIT_SECONDS."""

import sys

from quixstreams import Application, State

from reference_job import Encoder, drift, follow, public_keys, verify


def main(brokers: str, readings: str, scores: str, commit_seconds: str) -> None:
    keys, encoder = public_keys(), Encoder()

    # One step does it all, since each step costs Quix a call and a state lookup for every message.
    def process(value: bytes, state: State) -> list[bytes]:
        if not (message := verify(keys, value)):
            return []
        history, strides = follow(state.get_bytes("history"), message)
        state.set_bytes("history", history)
        finished = []
        for score in encoder.whole(strides) if strides else ():
            occupancy, record = drift(state.get_bytes("occupancy"), score)
            state.set_bytes("occupancy", occupancy)
            finished.append(record)
        return finished

    app = Application(
        brokers,
        consumer_group=scores,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=float(commit_seconds),
        # A commit that is due waits for the poll to end.
        consumer_poll_timeout=0.05,
        consumer_extra_config={"fetch.queue.backoff.ms": 5},
    )
    messages = app.dataframe(app.topic(readings, value_deserializer="bytes"))
    messages.apply(process, stateful=True, expand=True).to_topic(app.topic(scores, value_serializer="bytes"))
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
