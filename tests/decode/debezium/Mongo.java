import com.mongodb.client.MongoClients;
import org.bson.Document;

/** Gives MongoDB some commands. The arguments are its URL, a database, and the commands in JSON. */
public class Mongo {
  public static void main(String[] arguments) {
    try (var client = MongoClients.create(arguments[0])) {
      for (int i = 2; i < arguments.length; i++) {
        client.getDatabase(arguments[1]).runCommand(Document.parse(arguments[i]));
      }
    }
  }
}
