import java.io.*;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.nio.file.*;
import java.util.*;
import java.util.concurrent.Semaphore;
import java.util.zip.CRC32C;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.network.shuffle.*;
import org.apache.spark.network.shuffle.protocol.ExecutorShuffleInfo;
import org.apache.spark.network.util.*;

/**
 * Usage: ShuffleClient FOLDER SERVICE_COMMAND... Starts a shuffle service and fetches from it with Spark's own client.
 * Each line of input, "MAPS PARTITIONS BLOCK_BYTES", fetches and checks every block of such a shuffle. The answer is a
 * line with the seconds that took, the service's CPU seconds, and its peak RSS in KiB.
 */
public class ShuffleClient {
  static final String HOST = "127.0.0.1", EXECUTOR = "0";
  static final int PORT = 7337, SUB_DIRS = 64;
  /** A reducer cuts its fetches to a fifth of spark.reducer.maxSizeInFlight, and keeps five in flight. */
  static final int IN_FLIGHT = 5, REQUEST_BYTES = 48 * Data.MIB / IN_FLIGHT;

  record Shape(int maps, int partitions, int blockBytes) {}

  record Shuffle(List<String[]> requests, Map<String, Long> checksums) {}

  public static void main(String[] args) throws Exception {
    String[] localDirs = {args[0]};
    Process service = new ProcessBuilder(Arrays.copyOfRange(args, 1, args.length))
        .redirectOutput(ProcessBuilder.Redirect.DISCARD)
        .redirectError(ProcessBuilder.Redirect.INHERIT)
        .start();
    TransportConf conf = new TransportConf("shuffle", MapConfigProvider.EMPTY);
    try (ExternalBlockStoreClient client = new ExternalBlockStoreClient(conf, null, false, 5000)) {
      client.init("bench");
      awaitPort(service);
      client.registerWithShuffleServer(HOST, PORT, EXECUTOR, new ExecutorShuffleInfo(localDirs, SUB_DIRS, "sort"));
      Map<Shape, Shuffle> shuffles = new HashMap<>();
      for (Scanner input = new Scanner(System.in); input.hasNextInt(); ) {
        Shape shape = new Shape(input.nextInt(), input.nextInt(), input.nextInt());
        if (!shuffles.containsKey(shape)) shuffles.put(shape, write(localDirs, shuffles.size(), shape));
        double cpuBefore = cpuSeconds(service);
        long start = System.nanoTime();
        fetchAll(client, shuffles.get(shape));
        System.out.println(Bench.since(start) + " " + (cpuSeconds(service) - cpuBefore) + " " + peakRssKiB(service));
      }
    } finally {
      service.destroy();
      service.waitFor();
    }
  }

  static void awaitPort(Process service) throws Exception {
    while (service.isAlive()) {
      try (Socket probe = new Socket(HOST, PORT)) {
        return;
      } catch (IOException notYet) {
        Thread.sleep(100);
      }
    }
    throw new IllegalStateException("the service exited");
  }

  static double cpuSeconds(Process process) {
    return process.info().totalCpuDuration().orElseThrow().toNanos() / 1e9;
  }

  static String peakRssKiB(Process process) throws IOException {
    return Files.readString(Path.of("/proc/" + process.pid() + "/status")).split("VmHWM:\\s*")[1].split(" ")[0];
  }

  static DataOutputStream create(String[] localDirs, String name) throws IOException {
    Path path = Path.of(ExecutorDiskUtils.getFilePath(localDirs, SUB_DIRS, name));
    Files.createDirectories(path.getParent());
    return new DataOutputStream(new BufferedOutputStream(Files.newOutputStream(path), Data.MIB));
  }

  static long checksum(ByteBuffer... pieces) {
    CRC32C crc = new CRC32C();
    for (ByteBuffer piece : pieces) crc.update(piece);
    return crc.getValue();
  }

  /** Writes the maps' files, and plans each reducer's requests for its block of every map. */
  static Shuffle write(String[] localDirs, int shuffleId, Shape shape) throws IOException {
    Shuffle shuffle = new Shuffle(new ArrayList<>(), new HashMap<>());
    String[][] ids = new String[shape.partitions][shape.maps];
    for (int map = 0; map < shape.maps; map++) {
      String stem = "shuffle_" + shuffleId + "_" + map + "_";
      try (var data = create(localDirs, stem + "0.data"); var index = create(localDirs, stem + "0.index")) {
        index.writeLong(0);
        for (int partition = 0; partition < shape.partitions; partition++) {
          int offset = Data.offset(map * shape.partitions + partition);
          data.write(Data.Pool.BYTES, offset, shape.blockBytes);
          index.writeLong((partition + 1L) * shape.blockBytes);
          ids[partition][map] = stem + partition;
          shuffle.checksums.put(stem + partition, checksum(ByteBuffer.wrap(Data.Pool.BYTES, offset, shape.blockBytes)));
        }
      }
    }
    int perRequest = REQUEST_BYTES / shape.blockBytes;
    for (String[] blocks : ids) {
      for (int from = 0; from < blocks.length; from += perRequest) {
        shuffle.requests.add(Arrays.copyOfRange(blocks, from, Math.min(blocks.length, from + perRequest)));
      }
    }
    return shuffle;
  }

  static void fetchAll(ExternalBlockStoreClient client, Shuffle shuffle) throws InterruptedException {
    Semaphore slots = new Semaphore(IN_FLIGHT);
    List<Throwable> failures = Collections.synchronizedList(new ArrayList<>());
    for (String[] blockIds : shuffle.requests) {
      slots.acquire();
      client.fetchBlocks(HOST, PORT, EXECUTOR, blockIds, new BlockFetchingListener() {
        int left = blockIds.length;

        public void onBlockFetchSuccess(String blockId, ManagedBuffer data) {
          try {
            io.netty.buffer.ByteBuf bytes = (io.netty.buffer.ByteBuf) data.convertToNetty();
            long actual = checksum(bytes.nioBuffers());
            bytes.release();
            if (actual != shuffle.checksums.get(blockId)) throw new IOException(blockId + " has the wrong bytes");
            if (--left == 0) slots.release();
          } catch (IOException failure) {
            onBlockFetchFailure(blockId, failure);
          }
        }

        public void onBlockFetchFailure(String blockId, Throwable failure) {
          failures.add(failure);
          if (--left == 0) slots.release();
        }
      }, null);
    }
    slots.acquire(IN_FLIGHT);
    if (!failures.isEmpty()) throw new IllegalStateException(failures.get(0));
  }
}
