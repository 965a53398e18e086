package org.apache.spark.sql.execution.stoker

import java.io.IOException
import java.net.{InetAddress, Socket}
import java.util.concurrent.TimeUnit
import java.util.logging.{Level, Logger}
import javax.net.SocketFactory

import com.fasterxml.jackson.databind.JsonNode
import io.stoker.PlannerEntry
import py4j.{CallbackClient, CallbackConnection, Gateway, Py4JException}

import org.apache.spark.sql.execution.stoker.Json.Access

/** The planner process, reached over py4j. Calls go one way: Python gets no access to this JVM. */
class Planner(python: String, userCode: JsonNode) {
  private val process = new PythonProcess(python, "stoker.planner", Json.obj("userCode" -> userCode))

  private lazy val client = new CallbackClient(
    process.port, Planner.Loopback, process.secret, 30, TimeUnit.SECONDS, Planner.Sockets, false, Planner.TimeoutMillis) {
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

  private lazy val greeting = call("greet")

  /** The classes of the operators whose fields the planner reads. */
  lazy val operators: Set[String] = greeting.get("operators").texts.toSet

  /** The keys, and the prefixes of keys, of the settings that it reads. */
  lazy val settings: Seq[String] = greeting.get("settings").texts
  lazy val settingPrefixes: Seq[String] = greeting.get("prefixes").texts

  /** Throws an IOException if the process is gone or silent. */
  def call(method: String, fields: (String, Any)*): JsonNode =
    try Json.read(entry.call(Json.write(Json.obj(fields: _*).put("method", method))))
    catch {
      case _: Py4JException if Thread.interrupted() => throw new InterruptedException
      case _: Py4JException =>
        process.kill()
        throw new IOException("the planner died or stopped answering")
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
  private val TimeoutMillis = 60000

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
