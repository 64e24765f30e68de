import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryForever;
import org.redisson.Redisson;
import org.redisson.api.RFencedLock;
import org.redisson.api.RLock;
import org.redisson.api.RPermitExpirableSemaphore;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/**
 * Takes locks with the real Java libraries: {@code Peer single|cluster|zookeeper ADDRESS WATCHDOG_MS}.
 * Reads lines of "THREAD VERB KIND NAME [ARG...]", and answers each with "THREAD RESULT" when done.
 */
public final class Peer {
  private interface Lock {
    /** Returns the fencing token, 0 for a lock that has none, or -1 if it stayed busy. */
    long take(boolean waits) throws Exception;

    void release() throws Exception;
  }

  private final Map<String, Lock> locks = new ConcurrentHashMap<>();
  private RedissonClient redisson;
  private CuratorFramework curator;

  private Peer(String mode, String address, long watchdog) throws InterruptedException {
    if (mode.equals("zookeeper")) {
      curator = CuratorFrameworkFactory.newClient(address, new RetryForever(100));
      curator.start();
      curator.blockUntilConnected();
      return;
    }
    Config config = new Config().setLockWatchdogTimeout(watchdog).setNettyThreads(2).setThreads(2);
    if (mode.equals("cluster")) {
      config.useClusterServers().addNodeAddress(address).setMasterConnectionMinimumIdleSize(2)
          .setSlaveConnectionMinimumIdleSize(2);
    } else {
      config.useSingleServer().setAddress(address).setConnectionMinimumIdleSize(2);
    }
    redisson = Redisson.create(config);
  }

  private RLock redissonLock(String kind, String name) {
    return switch (kind) {
      case "reentrant" -> redisson.getLock(name);
      case "fair" -> redisson.getFairLock(name);
      case "read" -> redisson.getReadWriteLock(name).readLock();
      case "write" -> redisson.getReadWriteLock(name).writeLock();
      case "fenced" -> redisson.getFencedLock(name);
      default -> throw new IllegalArgumentException(kind);
    };
  }

  private static Lock adapt(RLock lock) {
    return new Lock() {
      public long take(boolean waits) {
        if (waits && lock instanceof RFencedLock fenced) {
          return fenced.lockAndGetToken();
        }
        if (waits) {
          lock.lock();
        }
        return waits || lock.tryLock() ? 0 : -1;
      }

      public void release() {
        lock.unlock();
      }
    };
  }

  private static Lock adapt(RPermitExpirableSemaphore semaphore) {
    return new Lock() {
      private String permit;

      public long take(boolean waits) throws InterruptedException {
        permit = semaphore.tryAcquire(waits ? 600 : 0, 600, TimeUnit.SECONDS);
        return permit == null ? -1 : 0;
      }

      public void release() {
        semaphore.release(permit);
      }
    };
  }

  private static Lock adapt(InterProcessMutex mutex) {
    return new Lock() {
      public long take(boolean waits) throws Exception {
        return mutex.acquire(waits ? 600 : 0, TimeUnit.SECONDS) ? 0 : -1;
      }

      public void release() throws Exception {
        mutex.release();
      }
    };
  }

  private Lock lock(String thread, String kind, String name) {
    return locks.computeIfAbsent(thread + " " + kind + " " + name, _ -> switch (kind) {
      case "mutex" -> adapt(new InterProcessMutex(curator, name));
      case "semaphore" -> adapt(redisson.getPermitExpirableSemaphore(name));
      default -> adapt(redissonLock(kind, name));
    });
  }

  private static int count(Lock lock, Path counter, int rounds) throws Exception {
    for (int round = 0; round < rounds; round++) {
      lock.take(true);
      Files.writeString(counter, (Integer.parseInt(Files.readString(counter).trim()) + 1) + "\n");
      lock.release();
      Thread.sleep(1);
    }
    return rounds;
  }

  private Object obey(String[] words) throws Exception {
    String kind = words[2];
    String name = words[3];
    Lock lock = lock(words[0], kind, name);
    return switch (words[1]) {
      case "lock" -> lock.take(true);
      case "try" -> lock.take(false);
      case "unlock" -> {
        lock.release();
        yield true;
      }
      case "force" -> redissonLock(kind, name).forceUnlock();
      case "size" -> redisson.getPermitExpirableSemaphore(name).trySetPermits(Integer.parseInt(words[4]));
      case "free" -> redisson.getPermitExpirableSemaphore(name).availablePermits();
      case "count" -> count(lock, Path.of(words[4]), Integer.parseInt(words[5]));
      default -> throw new IllegalArgumentException(words[1]);
    };
  }

  static void main(String[] arguments) throws Exception {
    Peer peer = new Peer(arguments[0], arguments[1], Long.parseLong(arguments[2]));
    Map<String, ExecutorService> threads = new HashMap<>();
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    IO.println("ready");
    for (String line; (line = input.readLine()) != null;) {
      String[] words = line.split(" ");
      threads.computeIfAbsent(words[0], _ -> Executors.newSingleThreadExecutor()).execute(() -> {
        try {
          IO.println(words[0] + " " + peer.obey(words));
        } catch (Exception failure) {
          IO.println(words[0] + " error " + failure.toString().replace('\n', ' '));
        }
      });
    }
    Runtime.getRuntime().halt(0);
  }
}
