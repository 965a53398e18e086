package org.apache.spark.sql.execution.stoker

import java.io.IOException
import java.net.{InetAddress, Socket}
import java.util.concurrent.{CompletableFuture, ExecutionException, TimeUnit, TimeoutException}
import java.util.logging.{Level, Logger}
import javax.net.SocketFactory

import scala.annotation.tailrec
import scala.reflect.ClassTag

import io.stoker.PlannerEntry
import py4j.{CallbackClient, CallbackConnection, Gateway, Py4JException}

import org.apache.spark.util.ThreadUtils

/** The planner process, reached over py4j. Calls go one way: Python gets no access to this JVM. */
class Planner(python: String, userCode: UserCodeLists, container: Option[Container]) {
  private val process = new PythonProcess(python, "stoker.planner", PlannerLaunch(_, userCode, container))

  private lazy val client = new CallbackClient(
    process.port, Planner.Loopback, process.secret, 30, TimeUnit.SECONDS, Planner.Sockets, false, 0) {
    // Its thread would keep the JVM alive after a job that never stops Spark.
    override def setupCleaner(): Unit = ()
  }

  private lazy val entry: PlannerEntry = {
    connected = true
    val gateway = new Gateway(null, client)
    val thread = Thread.currentThread
    val loader = thread.getContextClassLoader
    thread.setContextClassLoader(classOf[PlannerEntry].getClassLoader) // py4j defines its proxy there.
    try client.getPythonServerEntryPoint(gateway, Array(classOf[PlannerEntry])).asInstanceOf[PlannerEntry]
    finally thread.setContextClassLoader(loader)
  }
  @volatile private var connected = false

  private lazy val greeting = call[Greeting](Hello()).fold(refusal => throw new IOException(refusal.reason), identity)

  /** The classes of the operators whose fields the planner reads. */
  lazy val operators: Set[String] = greeting.operators.toSet

  /** The keys, and the prefixes of keys, of the settings that it reads. */
  lazy val settings: Seq[String] = greeting.settings
  lazy val settingPrefixes: Seq[String] = greeting.prefixes

  def call[T <: Message: ClassTag](request: Message): Either[Refusal, T] = await[T](send(request), None)

  /** On a thread of its own, since one that reads a socket can't be interrupted. */
  def send(request: Message): CompletableFuture[String] = {
    val (text, target) = (Json.write(request), entry)
    CompletableFuture.supplyAsync[String](() => target.call(request.productPrefix, text), Planner.threads)
  }

  /**
   * Throws an IOException if the process is gone, or is silent to this call and to its `server` alike.
   * `meanwhile` is told the milliseconds that have passed, and ends the wait if it throws.
   */
  def await[T <: Message: ClassTag](
      answer: CompletableFuture[String], server: Option[SourceServer], meanwhile: Long => Unit = _ => ()): Either[Refusal, T] = {
    def lost() = {
      process.kill()
      new IOException("the planner died or stopped answering")
    }
    // Steps are counted, so that a pause of this JVM is not taken for the planner's silence.
    @tailrec def waited(total: Long, silent: Long): String = {
      val text =
        try Some(answer.get(Planner.StepMillis, TimeUnit.MILLISECONDS))
        catch {
          case _: TimeoutException => None
          case error: ExecutionException => throw (if (error.getCause.isInstanceOf[Py4JException]) lost() else error.getCause)
        }
      if (text.isDefined) text.get
      else if (silent >= Planner.SilenceMillis) throw lost()
      else {
        meanwhile(total)
        waited(total + Planner.StepMillis, if (server.exists(_.wasAsked())) 0 else silent + Planner.StepMillis)
      }
    }
    val reply = Json.parse[Reply](waited(Planner.StepMillis, Planner.StepMillis))
    reply.refusal.toLeft(Json.as[T](reply.answer))
  }

  def hasDied: Boolean = process.hasDied

  def stop(): Unit = {
    process.stop()
    try if (connected) client.shutdown()
    catch { case _: StartFailure => () }
  }
}

object Planner {
  val Loopback: InetAddress = InetAddress.getByName("127.0.0.1")
  private val SilenceMillis = 60000L
  private val StepMillis = 200L
  private val threads = ThreadUtils.newDaemonCachedThreadPool("stoker planner")

  /** py4j would log every message, with its secrets and the query's literals. A logger lasts while it is held. */
  private val silenced = Seq(classOf[CallbackClient], classOf[CallbackConnection]).map(c => Logger.getLogger(c.getName))
  silenced.foreach(_.setLevel(Level.OFF))

  /** Without TCP_NODELAY each call waits 40 ms for an acknowledgement. */
  private object Sockets extends SocketFactory {
    override def createSocket(host: InetAddress, port: Int): Socket = {
      val socket = new Socket(host, port)
      socket.setTcpNoDelay(true)
      socket
    }

    override def createSocket(host: String, port: Int): Socket = createSocket(InetAddress.getByName(host), port)
    override def createSocket(host: String, port: Int, from: InetAddress, at: Int): Socket = createSocket(host, port)
    override def createSocket(host: InetAddress, port: Int, from: InetAddress, at: Int): Socket = createSocket(host, port)
  }
}
