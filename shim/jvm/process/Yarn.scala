package org.apache.spark.sql.execution.stoker

import java.security.PrivilegedExceptionAction
import java.util.concurrent.{FutureTask, TimeUnit}

import scala.collection.JavaConverters._
import scala.util.Try

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.security.UserGroupInformation
import org.apache.hadoop.yarn.api.records._
import org.apache.hadoop.yarn.client.api.YarnClient
import org.apache.hadoop.yarn.conf.YarnConfiguration
import org.apache.hadoop.yarn.util.Records
import org.slf4j.LoggerFactory

import org.apache.spark.SparkConf
import org.apache.spark.scheduler.cluster.SchedulerBackendUtils
import org.apache.spark.sql.execution.stoker.Failures.Survivable
import org.apache.spark.sql.execution.stoker.Reflection.Reflected

/** What YARN's settings and its resource manager say of memory, in MiB. */
class Yarn(conf: SparkConf, hadoop: Configuration) {
  private val settings = new YarnConfiguration(hadoop)
  private val least = settings.getLong(YarnConfiguration.RM_SCHEDULER_MINIMUM_ALLOCATION_MB, 1024)
  private val step =
    if (settings.get(YarnConfiguration.RM_SCHEDULER, "").endsWith("FairScheduler")) settings.getLong("yarn.scheduler.increment-allocation-mb", 1024).max(1)
    else least.max(1)

  /** Spark's own containers are over Hadoop's default ratio, so where that stands, the nodes have the check off. */
  val virtualPercent: Option[Int] = Some((settings.getDouble(YarnConfiguration.NM_VMEM_PMEM_RATIO, 2.1) * 100).round.toInt)
    .filter(_ != 210 && settings.getBoolean(YarnConfiguration.NM_VMEM_CHECK_ENABLED, true))

  def rounded(memory: Long): Long = least.max((memory + step - 1) / step * step)

  /** None if it does not answer in time, or at all, as to a driver in a container that has no Kerberos ticket. */
  def cluster(driver: Option[Long]): Option[YarnCluster] =
    try {
      val user = UserGroupInformation.getCurrentUser
      val action: PrivilegedExceptionAction[YarnCluster] = () => asked(driver)
      val answer = new FutureTask[YarnCluster](() => user.doAs(action))
      val thread = new Thread(answer, "stoker-yarn")
      thread.setDaemon(true)
      thread.start()
      try Some(answer.get(Yarn.PatienceSeconds, TimeUnit.SECONDS))
      finally answer.cancel(true)
    } catch {
      case Survivable(error) =>
        LoggerFactory.getLogger("stoker").info("YARN's resource manager did not say what would fit", error)
        None
    }

  private def asked(driver: Option[Long]): YarnCluster = {
    val impatient = new YarnConfiguration(settings)
    Yarn.Impatience.foreach { case (key, value) => impatient.set(key, value) }
    val client = YarnClient.createYarnClient()
    try {
      client.init(impatient)
      client.start()
      surveyed(client, driver)
    } finally client.stop()
  }

  private def surveyed(client: YarnClient, driver: Option[Long]): YarnCluster = {
    val running = driver.map(_ => client.getApplicationReport(ApplicationId.fromString(conf.get("spark.yarn.app.id"))))
    val name = running.fold(namedQueue)(_.getQueue)
    val queue = Option(client.getQueueInfo(name))
    require(queue.isDefined || name == Yarn.AnyQueue, "the job's queue is yet to be made")
    val label = conf.getOption("spark.yarn.executor.nodeLabelExpression").orElse(queue.flatMap(own => Option(own.getDefaultNodeLabelExpression)))
      .map(_.trim).filterNot(_ == "<DEFAULT_PARTITION>").getOrElse("")
    val nodes = client.getNodeReports(NodeState.RUNNING).asScala.toVector.filter(_.getNodeLabels.asScala.headOption.getOrElse("") == label)
    val sizes = nodes.map(_.getCapability.getMemorySize)
    val free = nodes.map(node => (node.getCapability.getMemorySize - Option(node.getUsed).fold(0L)(_.getMemorySize)).max(0))
    // A parent limits its children, and the fair scheduler puts a job that names no queue in its user's.
    val users = Seq(UserGroupInformation.getCurrentUser.getShortUserName).filter(_ => name == Yarn.AnyQueue)
    val others = (name.split('.').inits.drop(1).filter(_.nonEmpty).map(_.mkString(".")).toVector ++ users :+ "root").distinct
    val shares = (queue.toVector ++ others.flatMap(other => Option(client.getQueueInfo(other)))).flatMap(share(_, label, sizes.sum))
    require(shares.nonEmpty, "the queue's share of the cluster is not told")
    val executors = SchedulerBackendUtils.getInitialTargetExecutorNumber(conf).max(1)
    val largest = largestOfQueue(client, running)
    val limits = largest +: (if (running.isDefined) Nil else limitsInFile.filter(_ < largest))
    YarnCluster(least, step, limits, sizes, free, shares.min, driver.getOrElse(masterAlone), driver.isDefined, executors)
  }

  private def namedQueue: String = conf.get("spark.yarn.queue", Yarn.AnyQueue)

  /** The most that all of a queue's containers may take. The fair scheduler tells that from Hadoop 3.4 on. */
  private def share(queue: QueueInfo, label: String, whole: Long): Option[Long] = {
    val ofCapacity = Option(queue.getQueueConfigurations).flatMap(all => Option(all.get(label))).map(own => (whole * own.getAbsoluteMaxCapacity.toDouble).round)
    ofCapacity.orElse(Try(queue.call[java.lang.Long]("getMaxResourceMemory").longValue).toOption).filter(_ > 0)
  }

  /**
   * The application master is told this only after the executors' size is fixed, and no call asks for it. But YARN names
   * it in refusing a container that no cluster has, after it has chosen the queue as for the job. No application results.
   */
  private def largestOfQueue(client: YarnClient, running: Option[ApplicationReport]): Long = {
    val impossible = client.createApplication().getApplicationSubmissionContext
    impossible.setApplicationName(running.fold(conf.get("spark.app.name"))(_.getName))
    impossible.setApplicationType(conf.get("spark.yarn.applicationType", "SPARK"))
    impossible.setApplicationTags(conf.get("spark.yarn.tags", "").split(',').map(_.trim).filter(_.nonEmpty).toSet.asJava)
    impossible.setQueue(namedQueue)
    impossible.setAMContainerSpec(Records.newRecord(classOf[ContainerLaunchContext]))
    impossible.setResource(Resource.newInstance(Int.MaxValue, 1))
    val refusal = Try(client.submitApplication(impossible)).fold(identity[Throwable], { accepted =>
      client.killApplication(accepted)
      new IllegalStateException("the resource manager accepts a container of any size")
    })
    Yarn.Refusal.findFirstMatchIn(String.valueOf(refusal.getMessage)).getOrElse(throw refusal).group(1).toLong
  }

  /** A rule may make a new queue for the job, with a limit that only the scheduler's file has so far. */
  private def limitsInFile: Seq[Long] = {
    val scheduler = new Configuration(settings)
    scheduler.addResource(YarnConfiguration.CS_CONFIGURATION_FILE)
    val values = scheduler.getValByRegex("^yarn\\.scheduler\\.capacity\\..*\\.maximum-allocation(-mb)?$").values.asScala.toVector
    values.flatMap(Yarn.Memory.findFirstMatchIn(_)).map(found => found.group(1).toLong << (if (found.group(2) == null) 0 else 10))
  }

  /** The application master of client mode. */
  private def masterAlone: Long = {
    val heap = conf.getSizeAsMb("spark.yarn.am.memory", "512m")
    heap + conf.getSizeAsMb("spark.yarn.am.memoryOverhead", s"${(heap / 10).max(384)}m")
  }
}

object Yarn {
  private val AnyQueue = YarnConfiguration.DEFAULT_QUEUE_NAME
  // In cluster mode, Spark gives the driver 100 s to start.
  private val PatienceSeconds = 20L
  // Releases that word it otherwise name the cluster's largest container, and not the queue's.
  private val Refusal = "Cannot allocate containers .*? maximum allowed allocation=<memory:([0-9]+)".r
  private val Memory = "(?:^\\s*|memory(?:-mb)?\\s*=\\s*)([0-9]{1,12})\\s*(G)?".r

  /** Left alone, the client tries for a quarter of an hour. */
  private val Impatience = Map(
    YarnConfiguration.RESOURCEMANAGER_CONNECT_MAX_WAIT_MS -> "4000",
    YarnConfiguration.RESOURCEMANAGER_CONNECT_RETRY_INTERVAL_MS -> "1000",
    YarnConfiguration.CLIENT_FAILOVER_MAX_ATTEMPTS -> "4",
    YarnConfiguration.TIMELINE_SERVICE_ENABLED -> "false",
    "ipc.client.connect.max.retries" -> "0",
    "ipc.client.connect.max.retries.on.timeouts" -> "0",
    "ipc.client.rpc-timeout.ms" -> "10000")
}
