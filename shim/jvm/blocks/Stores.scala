package org.apache.spark.sql.execution.stoker

import java.io.{DataInputStream, DataOutputStream, IOException}
import java.lang.ref.Cleaner
import java.nio.ByteBuffer
import java.util.UUID
import java.util.concurrent.TimeUnit

import scala.concurrent.{ExecutionContext, ExecutionContextExecutorService, Future}
import scala.util.Try

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.{FileSystem, Path}
import org.apache.hadoop.fs.permission.FsPermission
import org.apache.hadoop.security.UserGroupInformation

import org.apache.spark.{Partition, SparkContext, SparkEnv, TaskContext}
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.network.util.JavaUtils
import org.apache.spark.storage.{BlockManagerId, BroadcastBlockId, ShuffleBlockId, StorageLevel}
import org.apache.spark.util.{SerializableConfiguration, ShutdownHookManager, ThreadUtils, Utils}
import org.apache.spark.util.io.ChunkedByteBuffer

/** So many `blocks`, which one `attempt` of a task has written on the executor `writer`. */
case class KeptPartition(index: Int, attempt: Long, writer: BlockManagerId, blocks: Int) extends Partition

/** A place that outlasts executors. Tasks write and read, each attempt apart. It is cleared once it is garbage, if not before. */
trait Store extends Serializable {
  /** Gives the number of blocks. */
  def write(attempt: Long, blocks: Iterator[Array[Byte]]): Int

  /** On the driver, once all are written. */
  def secure(spark: SparkContext, partitions: Seq[KeptPartition]): Unit = ()

  def read(partition: KeptPartition): Iterator[Array[Byte]]

  def clear(): Unit
}

object Store {
  val ShareOfDisk = 0.25
}

/**
 * The driver's disk store. Blocks are named as parts of the `owner`, so Spark removes them with that. Tasks store them
 * at home and the driver fetches them, since Spark's upload of a block has a header that a strict Kryo refuses.
 */
private class DriverStore(owner: Broadcast[_], driver: BlockManagerId) extends Store {
  private def local = SparkEnv.get.blockManager
  private def nameOf(attempt: Long, number: Int) = BroadcastBlockId(owner.id, s"kept_${attempt}_$number")

  override def write(attempt: Long, blocks: Iterator[Array[Byte]]): Int = blocks.foldLeft(0) { (number, block) =>
    val bytes = new ChunkedByteBuffer(ByteBuffer.wrap(block))
    if (!local.putBytes[Array[Byte]](nameOf(attempt, number), bytes, StorageLevel.DISK_ONLY, tellMaster = false)) throw new IOException
    number + 1
  }

  private def fetched(partition: KeptPartition, from: BlockManagerId) = Iterator.range(0, partition.blocks).map { number =>
    val name = nameOf(partition.attempt, number).name
    JavaUtils.bufferToArray(local.blockTransferService.fetchBlockSync(from.host, from.port, from.executorId, name, null).nioByteBuffer())
  }

  override def secure(spark: SparkContext, partitions: Seq[KeptPartition]): Unit = if (!spark.isLocal) {
    implicit val fetchers: ExecutionContextExecutorService =
      ExecutionContext.fromExecutorService(ThreadUtils.newDaemonFixedThreadPool(DriverStore.Fetchers, "stoker copy"))
    try Vigil.await(spark, Future.traverse(partitions)(own => Future(write(own.attempt, fetched(own, own.writer)))))
    finally {
      // No block may arrive once a failed copy has been cleared.
      fetchers.shutdownNow()
      fetchers.awaitTermination(1, TimeUnit.MINUTES)
    }
    owner.unpersist()
  }

  override def read(partition: KeptPartition): Iterator[Array[Byte]] = fetched(partition, driver)

  override def clear(): Unit = Try(owner.destroy())
}

private object DriverStore {
  private val Fetchers = 8

  def open(spark: SparkContext, bytes: Long): Option[Store] = {
    val own = spark.env.blockManager
    val folders = own.diskBlockManager.localDirs
    val fits = bytes <= Store.ShareOfDisk * folders.map(_.getUsableSpace).min
    // Spark leaves them open to all. A driver often shares its machine with other users, and would have no rows on disk.
    if (fits && (spark.isLocal || folders.forall(Utils.chmod700))) Some(new DriverStore(spark.broadcast(Array.emptyByteArray), own.blockManagerId)) else None
  }
}

/** A folder that all executors reach. Its files are compressed and encrypted as the shuffle's are. */
private class SharedStore(folder: String, hadoop: Broadcast[Array[Byte]]) extends Store {
  private def streams = SparkEnv.get.serializerManager
  private def fileOf(attempt: Long) = new Path(folder, attempt.toString)
  private def files = new Path(folder).getFileSystem(Parcels.unpack[SerializableConfiguration](hadoop.value, getClass.getClassLoader).value)

  override def write(attempt: Long, blocks: Iterator[Array[Byte]]): Int =
    Utils.tryWithResource(new DataOutputStream(streams.wrapStream(SharedStore.AsShuffle, files.create(fileOf(attempt))))) { out =>
      blocks.foldLeft(0) { (number, block) =>
        out.writeInt(block.length)
        out.write(block)
        number + 1
      }
    }

  override def read(partition: KeptPartition): Iterator[Array[Byte]] = if (partition.blocks == 0) Iterator.empty else {
    val in = new DataInputStream(streams.wrapStream(SharedStore.AsShuffle, files.open(fileOf(partition.attempt))))
    lazy val close: Unit = in.close()
    TaskContext.get().addTaskCompletionListener[Unit](_ => close)
    Iterator.range(0, partition.blocks).map { number =>
      val block = new Array[Byte](in.readInt())
      in.readFully(block)
      // After `coalesce` one task reads many files, and an object store has few connections.
      if (number == partition.blocks - 1) close
      block
    }
  }

  /** The tasks of a failed job may still write. What they leave goes when the store is garbage. */
  override def clear(): Unit = Try(files.delete(new Path(folder), true))
}

private object SharedStore {
  private val AsShuffle = ShuffleBlockId(0, 0, 0)
  private lazy val cleaner = Cleaner.create()

  /** YARN makes one for each application, and removes it at the end. */
  private def stagingFolder(spark: SparkContext): Option[Path] = Some(spark.hadoopConfiguration).filter(_ => spark.master == "yarn").map { hadoop =>
    val chosen = spark.conf.getOption("spark.yarn.stagingDir").map(new Path(_, UserGroupInformation.getCurrentUser.getShortUserName))
    new Path(chosen.getOrElse(FileSystem.get(hadoop).getHomeDirectory), s".sparkStaging/${spark.applicationId}")
  }

  /** Nothing says that other machines can see a local folder. */
  private def takes(root: Path, hadoop: Configuration, bytes: Long): Boolean = {
    val files = root.getFileSystem(hadoop)
    files.getUri.getScheme != "file" && files.exists(root) &&
      bytes * files.getDefaultReplication(root) <= Store.ShareOfDisk * files.getStatus(root).getRemaining
  }

  def open(spark: SparkContext, bytes: Long): Option[Store] = {
    val hadoop = spark.hadoopConfiguration
    val roots = if (spark.isLocal) Nil else spark.getCheckpointDir.map(new Path(_)).toList ++ stagingFolder(spark)
    roots.find(takes(_, hadoop, bytes)).map { root =>
      val files = root.getFileSystem(hadoop)
      val folder = files.makeQualified(new Path(root, s"stoker-${UUID.randomUUID}"))
      val store = new SharedStore(folder.toString, spark.broadcast(Parcels.pack(new SerializableConfiguration(hadoop))))
      val atExit = ShutdownHookManager.addShutdownHook(() => Try(files.delete(folder, true)))
      cleaner.register(store, () => if (Try(files.delete(folder, true)).isSuccess) ShutdownHookManager.removeShutdownHook(atExit))
      files.mkdirs(folder, new FsPermission("700"))
      store
    }
  }
}
