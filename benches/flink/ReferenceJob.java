import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.CheckpointingOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.PipelineOptions;
import org.apache.flink.configuration.RestartStrategyOptions;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.sink.TransactionNamingStrategy;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** The reference job on Flink, exactly once. Arguments: BROKERS READINGS SCORES CHECKPOINT_SECONDS MODEL_FOLDER. */
public final class ReferenceJob {
    // These two cannot be lambdas, whose types Flink fails to infer.
    private static final class Key implements SerializationSchema<Tuple2<String, byte[]>> {
        @Override
        public byte[] serialize(Tuple2<String, byte[]> score) {
            return score.f0.getBytes(StandardCharsets.UTF_8);
        }
    }

    private static final class Value implements SerializationSchema<Tuple2<String, byte[]>> {
        @Override
        public byte[] serialize(Tuple2<String, byte[]> score) {
            return score.f1;
        }
    }

    public static void main(String[] arguments) throws Exception {
        String brokers = arguments[0], readings = arguments[1], scores = arguments[2], model = arguments[4];
        Duration interval = Duration.ofMillis(Math.round(1000 * Double.parseDouble(arguments[3])));

        Configuration settings = new Configuration()
                .set(PipelineOptions.OBJECT_REUSE, true)
                // Fail rather than fall back on Kryo.
                .set(PipelineOptions.GENERIC_TYPES, false)
                // A failure must end the benchmark, not slow it.
                .set(RestartStrategyOptions.RESTART_STRATEGY, "none")
                .set(CheckpointingOptions.CHECKPOINTING_INTERVAL, interval)
                .set(CheckpointingOptions.CHECKPOINTS_DIRECTORY, Path.of("checkpoints").toUri().toString());

        KafkaSource<Message> source = KafkaSource.<Message>builder()
                .setBootstrapServers(brokers)
                .setTopics(readings)
                .setGroupId(scores)
                .setStartingOffsets(OffsetsInitializer.earliest())
                .setProperty("isolation.level", "read_committed")
                .setValueOnlyDeserializer(new Verifier())
                .build();

        KafkaSink<Tuple2<String, byte[]>> sink = KafkaSink.<Tuple2<String, byte[]>>builder()
                .setBootstrapServers(brokers)
                .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
                .setTransactionalIdPrefix(scores)
                // Otherwise every checkpoint registers a new transactional id.
                .setTransactionNamingStrategy(TransactionNamingStrategy.POOLING)
                // The default, an hour, is more than a broker allows.
                .setProperty("transaction.timeout.ms", "600000")
                .setRecordSerializer(KafkaRecordSerializationSchema.builder()
                        .setTopic(scores)
                        .setKeySerializationSchema(new Key())
                        .setValueSerializationSchema(new Value())
                        .build())
                .build();

        int parallelism = Math.min(Runtime.getRuntime().availableProcessors(), 4);
        StreamExecutionEnvironment flink = StreamExecutionEnvironment.createLocalEnvironment(parallelism, settings);
        flink.fromSource(source, WatermarkStrategy.noWatermarks(), "readings")
                .keyBy(message -> message.stream)
                .flatMap(new Scorer(model))
                .sinkTo(sink);
        flink.execute("reference");
    }
}
