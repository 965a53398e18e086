package org.apache.spark.sql.execution.stoker

import java.io.{BufferedReader, File, IOException, InputStreamReader}
import java.nio.charset.StandardCharsets.UTF_8
import java.security.SecureRandom
import java.util.concurrent.{CompletableFuture, ExecutionException, TimeUnit, TimeoutException}

import org.slf4j.LoggerFactory

import org.apache.spark.SparkFiles

/** The process could not start, and never will. */
class StartFailure(message: String) extends IOException(message)

/**
 * A Python module that serves a loopback port. On standard input it gets the `launch` for its secret. It prints its
 * port, and exits when standard input closes, which also happens if this JVM is killed.
 */
class PythonProcess(python: String, module: String, launch: String => Message) {
  val secret: String = PythonProcess.newSecret()
  private val announced = new CompletableFuture[Int]
  private val process: Option[Process] =
    try Some(start())
    catch {
      case error: IOException =>
        announced.completeExceptionally(error)
        None
    }

  private def start(): Process = {
    val builder = new ProcessBuilder(PythonProcess.located(python), "-m", module).redirectErrorStream(true)
    builder.environment.put("PYTHONSAFEPATH", "1") // A file in the job's folder must not pass for a library.
    // Otherwise glibc hands large buffers back to the kernel at once, and each new one pays for its page faults.
    builder.environment.putIfAbsent("MALLOC_MMAP_THRESHOLD_", (16 << 20).toString)
    builder.environment.putIfAbsent("MALLOC_TRIM_THRESHOLD_", (64 << 20).toString)
    builder.environment.putIfAbsent("MIMALLOC_PURGE_DELAY", "1000") // The same for Arrow's allocator, in milliseconds.
    val started = builder.start()
    val reader = new Thread(() => follow(started), s"$module output")
    reader.setDaemon(true)
    reader.start()
    started.getOutputStream.write((Json.write(launch(secret)) + "\n").getBytes(UTF_8))
    started.getOutputStream.flush()
    started
  }

  private def follow(started: Process): Unit = {
    val output = new BufferedReader(new InputStreamReader(started.getInputStream, UTF_8))
    var last = "it printed nothing"
    try {
      Iterator.continually(output.readLine()).takeWhile(_ != null).foreach { line =>
        if (announced.isDone) LoggerFactory.getLogger(module).warn(line)
        else if (line.matches("[0-9]{1,5}")) announced.complete(line.toInt)
        else last = line
      }
    } catch { case _: IOException => () }
    announced.completeExceptionally(new IOException(last))
  }

  def port: Int =
    try announced.get(2, TimeUnit.MINUTES)
    catch {
      case error: ExecutionException => throw failure(error.getCause.getMessage)
      case _: TimeoutException => throw failure("it did not answer")
    }

  private def failure(cause: String) = new StartFailure(s"`$python -m $module` did not start: $cause")

  def pid: Long = process.fold(0L)(_.pid)

  /** Whether it served for a while and has since ended. */
  def hasDied: Boolean = announced.isDone && !announced.isCompletedExceptionally && !process.exists(_.isAlive)

  def kill(): Unit = process.foreach(_.destroyForcibly().waitFor())

  def stop(): Unit = process.foreach { running =>
    try running.getOutputStream.close()
    catch { case _: IOException => () }
    if (!running.waitFor(5, TimeUnit.SECONDS)) kill()
  }
}

object PythonProcess {
  /** Before it starts plugins, Spark unpacks archives: in an executor's working folder, and among a driver's files. */
  def located(python: String): String =
    Some(python).filter(_.startsWith("./")).map(SparkFiles.get).filter(new File(_).exists).getOrElse(python)

  def newSecret(): String = new java.math.BigInteger(256, new SecureRandom).toString(16)
}
