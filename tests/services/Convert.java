import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.apicurio.registry.utils.converter.avro.AvroData;
import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.connect.data.Date;
import org.apache.kafka.connect.data.Decimal;
import org.apache.kafka.connect.data.Field;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.data.Time;
import org.apache.kafka.connect.data.Timestamp;
import org.apache.kafka.connect.json.JsonConverter;

/** Answers each line from connect.py with a line: the messages that a converter wrote. */
public class Convert {
  static final ObjectMapper JSON = new ObjectMapper();

  public static void main(String[] arguments) throws Exception {
    var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = lines.readLine()) != null; ) {
      Object answer;
      try {
        answer = Map.of("messages", messages(JSON.readTree(line)));
      } catch (RuntimeException error) {
        answer = Map.of("error", error.toString());
      }
      System.out.write(JSON.writeValueAsBytes(answer));
      System.out.println();
    }
  }

  static List<byte[]> messages(JsonNode request) throws IOException {
    var settings = new HashMap<String, String>();
    request.get("settings").properties().forEach(e -> settings.put(e.getKey(), e.getValue().asText()));
    Schema schema = schema(request.get("type")).build();
    if (request.has("avro")) {
      return avro(schema, request.get("rows"));
    }
    var converter = new JsonConverter();
    converter.configure(settings, false);
    var messages = new ArrayList<byte[]>();
    for (JsonNode row : request.get("rows")) {
      messages.add(converter.fromConnectData("simulated", schema, value(schema, row)));
    }
    return messages;
  }

  /** The Avro schema's text, and then each row without a registry's header. */
  static List<byte[]> avro(Schema schema, JsonNode rows) throws IOException {
    var converter = new AvroData(10);
    var written = converter.fromConnectSchema(schema);
    var messages = new ArrayList<>(List.of(written.toString().getBytes(StandardCharsets.UTF_8)));
    for (JsonNode row : rows) {
      var bytes = new ByteArrayOutputStream();
      var encoder = EncoderFactory.get().directBinaryEncoder(bytes, null);
      new GenericDatumWriter<>(written).write(converter.fromConnectData(schema, value(schema, row)), encoder);
      messages.add(bytes.toByteArray());
    }
    return messages;
  }

  static SchemaBuilder schema(JsonNode type) {
    String kind = type.get("kind").asText();
    SchemaBuilder schema =
        switch (kind) {
          case "decimal" -> Decimal.builder(type.get("scale").asInt());
          case "date" -> Date.builder();
          case "time" -> Time.builder();
          case "timestamp" -> Timestamp.builder();
          case "array" -> SchemaBuilder.array(optional(type.get("items")));
          case "map" -> SchemaBuilder.map(schema(type.get("keys")).build(), optional(type.get("values")));
          default -> SchemaBuilder.type(Schema.Type.valueOf(kind.toUpperCase()));
        };
    type.path("fields").properties().forEach(e -> schema.field(e.getKey(), optional(e.getValue())));
    return type.has("default") ? schema.defaultValue(value(schema, type.get("default"))) : schema;
  }

  static Schema optional(JsonNode type) {
    return schema(type).optional().build();
  }

  static Object value(Schema schema, JsonNode given) {
    if (given == null || given.isNull()) {
      return null;
    }
    String text = given.asText();
    return switch (schema.name() == null ? "" : schema.name()) {
      case Decimal.LOGICAL_NAME ->
          new BigDecimal(text).setScale(Integer.parseInt(schema.parameters().get("scale")));
      case Date.LOGICAL_NAME -> new java.util.Date(LocalDate.parse(text).toEpochDay() * 86_400_000);
      case Time.LOGICAL_NAME -> new java.util.Date(LocalTime.parse(text).toNanoOfDay() / 1_000_000);
      case Timestamp.LOGICAL_NAME -> java.util.Date.from(Instant.from(OffsetDateTime.parse(text)));
      default -> plain(schema, given);
    };
  }

  static Object plain(Schema schema, JsonNode given) {
    switch (schema.type()) {
      case STRUCT:
        var struct = new Struct(schema);
        for (Field field : schema.fields()) {
          struct.put(field, value(field.schema(), given.get(field.name())));
        }
        return struct;
      case ARRAY:
        var items = new ArrayList<Object>();
        given.forEach(item -> items.add(value(schema.valueSchema(), item)));
        return items;
      case MAP:
        var entries = new LinkedHashMap<Object, Object>();
        for (var entry : given.properties()) {
          Object key = value(schema.keySchema(), JSON.valueToTree(entry.getKey()));
          entries.put(key, value(schema.valueSchema(), entry.getValue()));
        }
        return entries;
      case BOOLEAN: return given.asBoolean();
      case INT8: return Byte.valueOf(given.asText());
      case INT16: return Short.valueOf(given.asText());
      case INT32: return Integer.valueOf(given.asText());
      case INT64: return Long.valueOf(given.asText());
      case FLOAT32: return Float.valueOf(given.asText());
      case FLOAT64: return Double.valueOf(given.asText());
      case BYTES: return given.asText().getBytes(StandardCharsets.UTF_8);
      default: return given.asText();
    }
  }
}
