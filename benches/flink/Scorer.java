import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.File;
import java.util.Arrays;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.util.Collector;

/** Follows a stream's chain, and at each stride gives its name and the score of its latest window. */
public final class Scorer extends RichFlatMapFunction<Message, Tuple2<String, byte[]>> {
    private static final int RECENT_WINDOWS = 60;

    /** A stream's keyed state. {@code levels} and {@code recent} are rings. */
    public static final class History {
        public byte[] head = new byte[32];
        public long readings, windows;
        public float[] levels;
        public byte[] recent = new byte[RECENT_WINDOWS];
        public double[] baseline;
    }

    private final String model;
    private transient ValueState<History> state;
    private transient Encoder encoder;
    private transient float[][] centroids;
    private transient double[] prior;
    private transient double radius;
    private transient int window, stride;

    Scorer(String model) {
        this.model = model;
    }

    @Override
    public void open(OpenContext context) throws Exception {
        JsonNode manifest = Verifier.JSON.readTree(new File(model, "manifest.json"));
        JsonNode codebook = Verifier.JSON.readTree(new File(model, "codebook.json"));
        window = manifest.get("window").intValue();
        stride = manifest.get("stride").intValue();
        prior = Verifier.JSON.treeToValue(manifest.at("/baseline/occupancy"), double[].class);
        centroids = Verifier.JSON.treeToValue(codebook.get("centroids"), float[][].class);
        radius = codebook.get("radius").doubleValue();
        encoder = new Encoder(new File(model, "encoder.onnx").getPath(), manifest);
        state = getRuntimeContext().getState(new ValueStateDescriptor<>("history", History.class));
    }

    @Override
    public void flatMap(Message message, Collector<Tuple2<String, byte[]>> out) throws Exception {
        History history = state.value();
        if (history == null) {
            history = new History();
            history.levels = new float[encoder.span];
            history.baseline = Arrays.stream(prior).map(share -> 10 * share).toArray();
        }
        if (!Arrays.equals(message.before, history.head)) {
            return;
        }
        // With object reuse, the message's arrays are Flink's.
        System.arraycopy(message.leaf, 0, history.head, 0, history.head.length);
        for (int i = 0; i < message.levels.length; i++) {
            history.levels[(int) (history.readings++ % encoder.span)] = message.levels[i];
            if (history.readings % stride == 0 && history.readings >= window) {
                ObjectNode score = Verifier.JSON.createObjectNode();
                score.put("stream", message.stream).put("time", message.times[i]);
                drift(history, assign(encoder.embed(history.levels, history.readings), score), score);
                out.collect(Tuple2.of(message.stream, Verifier.JSON.writeValueAsBytes(score)));
            }
        }
        state.update(history);
    }

    private int assign(float[] embedding, ObjectNode score) {
        int nearest = 0;
        float least = Float.POSITIVE_INFINITY;
        for (int cluster = 0; cluster < centroids.length; cluster++) {
            float squares = 0;
            for (int i = 0; i < embedding.length; i++) {
                float gap = embedding[i] - centroids[cluster][i];
                squares += gap * gap;
            }
            if (squares < least) {
                least = squares;
                nearest = cluster;
            }
        }
        score.put("cluster", nearest).put("novelty", Math.sqrt(least) / radius);
        return nearest;
    }

    private static void drift(History history, int cluster, ObjectNode score) {
        int slot = (int) (history.windows % RECENT_WINDOWS);
        if (history.windows++ >= RECENT_WINDOWS) {
            history.baseline[history.recent[slot]]++;
        }
        history.recent[slot] = (byte) cluster;
        int held = (int) Math.min(history.windows, RECENT_WINDOWS);
        double[] counts = new double[history.baseline.length];
        for (int i = 0; i < held; i++) {
            counts[history.recent[i]]++;
        }
        double total = Arrays.stream(history.baseline).sum(), jsd = 0, psi = 0;
        for (int i = 0; i < counts.length; i++) {
            double before = history.baseline[i] / total + 1e-12, now = counts[i] / held + 1e-12;
            double middle = (before + now) / 2;
            jsd += (before * Math.log(before / middle) + now * Math.log(now / middle)) / 2;
            psi += (now - before) * Math.log((now + 1e-3) / (before + 1e-3));
        }
        score.put("jsd", jsd).put("psi", psi);
    }
}
