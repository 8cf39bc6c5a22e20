// Uses ONNX Runtime's Java binding. Arguments: a text encoder, a model of labels, then token ids.
import ai.onnxruntime.OnnxMap;
import ai.onnxruntime.OnnxSequence;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtProvider;
import ai.onnxruntime.OrtSession;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;

public class Embed {
  static final OrtEnvironment ENV = OrtEnvironment.getEnvironment();
  static final StringBuilder NUMBERS = new StringBuilder();

  static OnnxTensor row(long[] values) throws OrtException {
    return OnnxTensor.createTensor(ENV, new long[][] {values});
  }

  static String embed(String model, long[] ids) throws OrtException {
    try (var options = new OrtSession.SessionOptions()) {
      options.setIntraOpNumThreads(2);
      options.setExecutionMode(OrtSession.SessionOptions.ExecutionMode.PARALLEL);
      options.setSymbolicDimensionValue("batch_size", 1);
      options.addCPU(true);
      try (var session = ENV.createSession(model, options);
          var tokens = row(ids);
          var mask = row(Arrays.stream(ids).map(id -> 1).toArray());
          var types = row(new long[ids.length]);
          var results =
              session.run(
                  Map.of("input_ids", tokens, "attention_mask", mask, "token_type_ids", types))) {
        for (float[] state : ((float[][][]) results.get(0).getValue())[0]) {
          for (float number : state) NUMBERS.append(number).append('\n');
        }
        return session.getMetadata().getProducerName() + " " + session.getInputInfo().get("input_ids");
      }
    }
  }

  // Strings go in, and a sequence of maps comes out.
  static String label(byte[] model) throws OrtException {
    try (var session = ENV.createSession(model);
        var words = OnnxTensor.createTensor(ENV, new String[] {"oak", "pine"});
        var results = session.run(Map.of("words", words));
        var first = (OnnxMap) ((OnnxSequence) results.get(0)).getValue().get(0)) {
      float score = (Float) first.getValue().get("first");
      NUMBERS.append(score).append('\n');
      return score > 0.5 ? "first wins" : "second wins";
    }
  }

  public static void main(String[] arguments) throws Exception {
    if (!OrtEnvironment.getAvailableProviders().contains(OrtProvider.CPU)) System.exit(1);
    long[] ids = Arrays.stream(arguments).skip(2).mapToLong(Long::parseLong).toArray();
    String encoder = embed(arguments[0], ids);
    System.out.println(encoder + "; " + label(Files.readAllBytes(Path.of(arguments[1]))));
    System.out.print(NUMBERS);
  }
}
