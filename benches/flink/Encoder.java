import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import com.fasterxml.jackson.databind.JsonNode;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.HashMap;
import java.util.Map;

/**
 * Encodes a window whole, with the steps before it that the model can see. It takes one window at a time, which is a
 * large product already: more fall out of the cache.
 */
final class Encoder {
    private static final OrtEnvironment RUNTIME = OrtEnvironment.getEnvironment();
    private static final int CHANNELS = 3;

    /** Tensors over direct buffers, which ONNX Runtime reads and writes in place. */
    private record Binding(
            FloatBuffer steps, FloatBuffer features, Map<String, OnnxTensor> in, Map<String, OnnxTensor> out) {}

    /** The most steps that bear on one window. */
    final int span;

    private final int window, width;
    private final OrtSession session;
    private final Map<String, OnnxTensor> blanks = new HashMap<>();
    private final Binding[] byLength;

    Encoder(String path, JsonNode manifest) throws OrtException {
        window = manifest.get("window").intValue();
        width = manifest.get("width").intValue();
        int context = 0;
        for (JsonNode state : manifest.get("states")) {
            int rows = state.get("rows").intValue(), columns = state.get("width").intValue();
            blanks.put(state.get("input").textValue(), tensor(floats(rows * columns), rows, columns));
            context += rows;
        }
        span = window + context;
        byLength = new Binding[span + 1];
        OrtSession.SessionOptions options = new OrtSession.SessionOptions();
        options.setIntraOpNumThreads(1);
        session = RUNTIME.createSession(path, options);
    }

    /** The embedding of the window that ends after {@code count} readings, the latest of which are in the ring. */
    float[] embed(float[] ring, long count) throws OrtException {
        int length = (int) Math.min(count, span);
        if (byLength[length] == null) {
            byLength[length] = bind(length);
        }
        Binding binding = byLength[length];
        for (int step = 0; step < length; step++) {
            binding.steps.put(step * CHANNELS, ring[(int) ((count - length + step) % span)]);
        }
        session.run(binding.in, binding.out).close();
        float[] mean = new float[width], row = new float[width];
        for (int step = length - window; step < length; step++) {
            binding.features.get(step * width, row);
            for (int i = 0; i < width; i++) {
                mean[i] += row[i];
            }
        }
        for (int i = 0; i < width; i++) {
            mean[i] /= window;
        }
        return mean;
    }

    private Binding bind(int length) throws OrtException {
        FloatBuffer steps = floats(length * CHANNELS), features = floats(length * width);
        // The last channel says that the step was observed.
        for (int step = 1; step <= length; step++) {
            steps.put(step * CHANNELS - 1, 1);
        }
        Map<String, OnnxTensor> in = new HashMap<>(blanks);
        in.put("steps", tensor(steps, length, CHANNELS));
        return new Binding(steps, features, in, Map.of("features", tensor(features, length, width)));
    }

    private static FloatBuffer floats(int count) {
        return ByteBuffer.allocateDirect(count * Float.BYTES).order(ByteOrder.nativeOrder()).asFloatBuffer();
    }

    private static OnnxTensor tensor(FloatBuffer values, int rows, int columns) throws OrtException {
        return OnnxTensor.createTensor(RUNTIME, values, new long[] {1, rows, columns});
    }
}
