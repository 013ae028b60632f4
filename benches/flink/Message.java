/** A message whose hash and signature hold. Its fields are public so that Flink serialises it as a POJO. */
public final class Message {
    public String stream;
    public byte[] before;
    public byte[] leaf;
    public String[] times;
    public float[] levels;
}
