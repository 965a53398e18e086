package org.apache.spark.sql.execution.stoker

import java.io.IOException
import java.util.concurrent.ConcurrentHashMap

import org.slf4j.LoggerFactory

import org.apache.spark.SparkContext
import org.apache.spark.sql.execution.stoker.Failures.Survivable

/** Stoker's state in the driver, for the life of one SparkContext. */
class Driver private (val spark: SparkContext) {
  private val python = spark.conf.get("spark.stoker.python", "python3")
  private val warned = ConcurrentHashMap.newKeySet[String]()
  @volatile private var off: Option[String] = None
  private val containers = Some(spark.conf).filter(Containers.areUsed).flatMap(conf => orGiveUp(new Containers(conf, spark.hadoopConfiguration)))
  private var current = newPlanner()
  private var stopped = false
  val reports = new Reports
  val functions = new UserFunctions(spark.conf, () => planner)

  private def newPlanner() = new Planner(python, UserFunctions.code(spark.conf), containers.flatMap(_.ofDriver))

  /** The planner, started afresh if the last one has died. */
  def planner: Planner = synchronized {
    if (current.hasDied && !stopped) {
      current.stop()
      current = newPlanner()
    }
    current
  }

  /** An exception would keep the application from starting. */
  private def orGiveUp[T](step: => T): Option[T] =
    try Some(step)
    catch {
      case Survivable(error) =>
        giveUp(if (error.isInstanceOf[IOException]) error.getMessage else Failures.bug(error).getMessage)
        None
    }

  private def fitContainers(): Unit = containers.foreach { own =>
    spark.listenerBus.addToManagementQueue(own)
    orGiveUp(own.fit(planner)).flatten.foreach(giveUp)
  }

  /** Why Stoker has given up on this application, if it has. */
  def givenUp: Option[String] = off

  def giveUp(reason: String): Unit = synchronized {
    if (off.isEmpty) warn(s"Stoker is off, and this application runs on plain Spark: $reason")
    off = off.orElse(Some(reason))
  }

  /** Each message once. */
  def warn(message: String, cause: Throwable = null): Unit =
    if (warned.size < 100 && warned.add(message)) LoggerFactory.getLogger("stoker").warn(message, cause)

  private def stop(): Unit = synchronized {
    stopped = true
    current.stop()
  }
}

object Driver {
  @volatile var active: Option[Driver] = None

  def start(spark: SparkContext, extension: String): Unit = {
    val key = "spark.sql.extensions"
    val listed = spark.conf.get(key, "").split(",").map(_.trim).filter(_.nonEmpty)
    spark.conf.set(key, (listed :+ extension).distinct.mkString(","))
    val driver = new Driver(spark)
    spark.listenerBus.addToSharedQueue(driver.reports)
    driver.fitContainers()
    active = Some(driver)
  }

  /** For the executors of a resource profile, in JSON. */
  def containerOf(profile: Int): String =
    Json.write(active.flatMap(driver => driver.containers.map(_.of(driver.spark.resourceProfileManager.resourceProfileFromId(profile)))))

  def stop(): Unit = {
    active.foreach(_.stop())
    active = None
  }
}
