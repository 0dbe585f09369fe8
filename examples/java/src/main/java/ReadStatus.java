import java.io.File;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.message.BinaryMessageDecoder;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Follows workflow-status, with nothing of podwire but the schema file. */
public class ReadStatus {
  public static void main(String[] args) throws IOException {
    if (args.length != 2) {
      System.err.println("usage: ReadStatus BROKERS workflow-status.avsc");
      System.exit(2);
    }
    Schema schema = new Schema.Parser().parse(new File(args[1]));
    // It checks each record's fingerprint. Give it other versions of the schema with addSchema.
    var decoder = new BinaryMessageDecoder<GenericRecord>(GenericData.get(), schema);

    Map<String, Object> config =
        Map.of(
            "bootstrap.servers", args[0],
            "group.id", "read-status-java",
            "auto.offset.reset", "earliest",
            // Java's default would also show the records of aborted transactions.
            "isolation.level", "read_committed");
    try (var consumer =
        new KafkaConsumer<>(config, new StringDeserializer(), new ByteArrayDeserializer())) {
      consumer.subscribe(List.of("podwire.workflow-status"));
      while (true) {
        for (var message : consumer.poll(Duration.ofSeconds(1))) {
          GenericRecord run = decoder.decode(message.value());
          var failure = (GenericRecord) run.get("failure");
          String cause = failure == null ? "" : " " + failure.get("code");
          System.out.println(message.key() + " " + run.get("phase") + cause);
        }
      }
    }
  }
}
