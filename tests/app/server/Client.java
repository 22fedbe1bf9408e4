// java Client.java [URL TYPE KEY FILE]...: POST each file, and print a line for each response.
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Path;

class Client {
    public static void main(String[] args) throws Exception {
        var client = HttpClient.newHttpClient();
        for (int index = 0; index < args.length; index += 4) {
            var request = HttpRequest.newBuilder(URI.create(args[index]))
                .header("Content-Type", args[index + 1])
                .header("Authorization", "Bearer " + args[index + 2])
                .POST(HttpRequest.BodyPublishers.ofFile(Path.of(args[index + 3])));
            var response = client.send(request.build(), HttpResponse.BodyHandlers.ofString());
            System.out.println(response.body() + " " + response.statusCode());
        }
    }
}
