import com.sun.net.httpserver.HttpServer;
import java.io.FileInputStream;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/** An HTTP server that drains in a shutdown hook. */
class Server {
    public static void main(String[] args) throws Exception {
        var executor = Executors.newCachedThreadPool();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            executor.shutdown();
            try {
                System.out.println(executor.awaitTermination(1, TimeUnit.MINUTES) ? "drained" : "timed out");
            } catch (InterruptedException exception) {
                throw new IllegalStateException(exception);
            }
        }));
        var server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(System.getenv("PORT"))), 0);
        server.setExecutor(executor);
        server.createContext("/", exchange -> {
            try (exchange; var fifo = new FileInputStream("input.fifo")) {
                exchange.sendResponseHeaders(200, 0);
                fifo.transferTo(exchange.getResponseBody());
            }
        });
        server.start();
        System.out.println("listening");
    }
}
