package org.apache.spark.sql.execution.stoker

import java.io.{BufferedInputStream, BufferedOutputStream, DataInputStream, DataOutputStream, IOException}
import java.net.{ServerSocket, Socket, URI}
import java.nio.charset.StandardCharsets.UTF_8
import java.security.{MessageDigest, PrivilegedExceptionAction}
import java.util.concurrent.{ConcurrentHashMap, ExecutionException, RejectedExecutionException}
import java.util.concurrent.atomic.{AtomicBoolean, AtomicInteger}

import scala.collection.mutable
import scala.util.Try

import org.apache.hadoop.fs.{FileStatus, FSDataInputStream, Path}
import org.apache.hadoop.security.UserGroupInformation

import org.apache.spark.TaskContext
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.sql.execution.stoker.Failures.Survivable
import org.apache.spark.util.{SerializableConfiguration, ThreadUtils, Utils}

/** What a table's reader may need of Spark: the settings of its file system, the parser of its lines, and its deleted rows. */
case class Source(hadoop: Option[SerializableConfiguration], lines: Option[LineParser], deletions: Option[Deletions] = None, files: Option[FileAccess] = None)

/** A table format's own way to its files, in place of Hadoop's. Several threads may use it at once. */
trait FileAccess extends Serializable {
  def size(path: String): Long

  def read(path: String, offset: Long, length: Int): Array[Byte]
}

/** What a region may need of Spark: a source for each table, and the expressions that Spark's code evaluates. */
case class Served(tables: Vector[Source], calls: SparkCalls) {
  def isNeededByTasks: Boolean = tables.exists(_ != Source(None, None)) || !calls.isEmpty

  def serve(): SourceServer = new SourceServer(this)
}

/**
 * Serves a task's worker, or the planner, as `stoker.native.io.sources` describes: bytes through Hadoop's file systems,
 * with the user's own credentials, lines through Spark's parsers, splits through its readers, and values through its
 * expressions. It lives no longer than its task or query.
 */
class SourceServer(unpack: => Served, readers: TaskReaders = TaskReaders(Map.empty, Map.empty)) extends AutoCloseable {
  private lazy val served = unpack
  private val server = new ServerSocket(0, 128, Planner.Loopback)
  private val secret = PythonProcess.newSecret()
  private val user = UserGroupInformation.getCurrentUser
  private val task = TaskContext.get()
  private val threads = ThreadUtils.newDaemonCachedThreadPool("stoker sources")
  private val sockets = ConcurrentHashMap.newKeySet[Socket]()
  private val statuses = new ConcurrentHashMap[(Int, String), FileStatus]
  private val asked = new AtomicBoolean
  private val answering = new AtomicInteger

  inBackground {
    try while (true) {
      val socket = server.accept()
      sockets.add(socket)
      inBackground(try new Connection(socket).serve() finally { socket.close(); sockets.remove(socket) })
    } finally server.close()
  }

  def endpoint: Endpoint = Endpoint(server.getLocalPort, secret)

  /** Whether the client has asked for anything since this was last called, or is waiting for an answer. */
  def wasAsked(): Boolean = asked.getAndSet(false) || answering.get > 0

  /** The client learns of a failure by the end of its connection. */
  private def inBackground(body: => Unit): Unit = threads.execute { () =>
    TaskContext.setTaskContext(task) // Spark's parsers and users' functions look there.
    try user.doAs(new PrivilegedExceptionAction[Unit] { override def run(): Unit = body })
    catch { case _: IOException | _: InterruptedException | _: RejectedExecutionException => () }
  }

  override def close(): Unit = {
    server.close()
    sockets.forEach(_.close())
    threads.shutdownNow()
  }

  private class Connection(socket: Socket) {
    private val in = new DataInputStream(new BufferedInputStream(socket.getInputStream, SourceServer.BufferBytes))
    private val out = new DataOutputStream(new BufferedOutputStream(socket.getOutputStream, SourceServer.BufferBytes))
    private var open: Option[(FileStatus, FSDataInputStream)] = None
    private val evaluators = mutable.Map.empty[Long, Evaluator]
    private val splits = mutable.Map.empty[Int, SplitReader]

    private def message(): Array[Byte] = {
      val bytes = new Array[Byte](in.readInt())
      in.readFully(bytes)
      bytes
    }

    def serve(): Unit = {
      socket.setTcpNoDelay(true)
      socket.setSoTimeout(SourceServer.GreetingMillis)
      if (MessageDigest.isEqual(in.readNBytes(secret.length), secret.getBytes(UTF_8))) {
        socket.setSoTimeout(0)
        try while (true) answer(Json.parse[Ask](new String(message(), UTF_8)), message())
        finally {
          closeFile()
          evaluators.values.foreach(_.close())
          splits.values.foreach(reader => Try(reader.close()))
        }
      }
    }

    /** Messages may quote paths and data, so only a failure's class is passed on. */
    private def answer(request: Ask, body: Array[Byte]): Unit = {
      asked.set(true)
      answering.incrementAndGet()
      val (count, parts) =
        try {
          val found = respond(request, body)
          found.size -> found
        } catch {
          case Survivable(error) =>
            val cause = if (error.isInstanceOf[ExecutionException]) error.getCause else error
            for (own <- Option(TaskContext.get()); lost <- own.fetchFailed) task.setFetchFailed(lost) // Beneath a cache's lost block.
            -1 -> Seq(cause.getClass.getSimpleName.getBytes(UTF_8))
        } finally answering.decrementAndGet()
      out.writeInt(count)
      parts.foreach { part =>
        out.writeInt(part.length)
        out.write(part)
      }
      out.flush()
    }

    private def respond(request: Ask, body: Array[Byte]): Seq[Array[Byte]] = request.kind match {
      case "alive" => Nil
      case "evaluate" => evaluators.getOrElseUpdate(request.call, served.calls.evaluator(request.call))(body)
      case "parse" => served.tables(request.table).lines.get.blocks(body)
      case "deleted" => Seq(served.tables(request.table).deletions.get.bitmap(request.path, new String(body, UTF_8), request.length))
      case "open" =>
        val reader = splits.getOrElseUpdate(request.table, new SplitReader(readers, request.table, task))
        reader.open(Json.parse[SplitOrder](new String(body, UTF_8)))
        Nil
      case "next" => splits(request.table).next()
      case "status" if served.tables(request.table).files.isDefined =>
        Seq(Json.write(FileVersion(served.tables(request.table).files.get.size(request.path), 0, None)).getBytes(UTF_8))
      case "read" if served.tables(request.table).files.isDefined =>
        Seq(served.tables(request.table).files.get.read(request.path, request.offset, request.length))
      case "status" =>
        val file = status(request.table, request.path)
        Seq(Json.write(FileVersions.of(file, stream(request.table, file))).getBytes(UTF_8))
      case "read" =>
        val bytes = new Array[Byte](request.length)
        stream(request.table, status(request.table, request.path)).readFully(request.offset, bytes)
        Seq(bytes)
    }

    private def fileSystem(table: Int, path: Path) = path.getFileSystem(served.tables(table).hadoop.get.value)

    private def status(table: Int, location: String): FileStatus = Option(statuses.get(table -> location)).getOrElse {
      val path = new Path(new URI(location))
      val found = fileSystem(table, path).getFileStatus(path)
      Option(statuses.putIfAbsent(table -> location, found)).getOrElse(found)
    }

    /** With the status, an object store refuses a file that has been replaced since. */
    private def stream(table: Int, file: FileStatus): FSDataInputStream = {
      if (!open.exists(_._1 eq file)) {
        closeFile()
        val builder = fileSystem(table, file.getPath).openFile(file.getPath).withFileStatus(file)
        SourceServer.ReadPolicyKeys.foreach(builder.opt(_, "random"))
        open = Some(file -> builder.build().get())
      }
      open.get._2
    }

    private def closeFile(): Unit = {
      open.foreach(file => Try(file._2.close()))
      open = None
    }
  }
}

object SourceServer {
  private val BufferBytes = 128 << 10
  private val GreetingMillis = 10000
  private val ReadPolicyKeys = Seq("fs.option.openfile.read.policy", "fs.s3a.experimental.input.fadvise")

  /** One that ends with the task, if that has readers or a parcel of what is `Served`. */
  def forTask(sources: Option[Broadcast[Array[Byte]]], readers: TaskReaders, context: TaskContext): Option[Endpoint] = {
    val (parcel, loader) = (sources.map(_.value), Utils.getContextOrSparkClassLoader)
    if (readers.parcels.isEmpty && parcel.isEmpty) None
    else {
      val server = new SourceServer(Parcels.unpack[Served](parcel.get, loader), readers)
      context.addTaskCompletionListener[Unit](_ => server.close())
      Some(server.endpoint)
    }
  }
}
