import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.JsonByteArray;
import java.io.FileReader;
import java.util.Properties;

/** Runs Debezium with a file of settings, and prints each message: key, tab, value. */
public class Capture {
  public static void main(String[] arguments) throws Exception {
    var settings = new Properties();
    settings.load(new FileReader(arguments[0]));
    DebeziumEngine.create(JsonByteArray.class)
        .using(settings)
        .notifying(
            message -> {
              System.out.writeBytes(message.key());
              if (message.value() != null) {
                System.out.print('\t');
                System.out.writeBytes(message.value());
              }
              System.out.println();
            })
        .build()
        .run();
  }
}
