package org.apache.spark.sql.execution.stoker

import scala.collection.JavaConverters._

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.yarn.api.records.NodeState
import org.apache.hadoop.yarn.client.api.YarnClient
import org.apache.hadoop.yarn.conf.YarnConfiguration
import org.slf4j.LoggerFactory

import org.apache.spark.SparkConf
import org.apache.spark.scheduler.cluster.SchedulerBackendUtils
import org.apache.spark.sql.execution.stoker.Failures.Survivable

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

  /** None if it does not answer, as to a driver in a container that has no Kerberos ticket. */
  def cluster(driver: Option[Long]): Option[YarnCluster] =
    try {
      val impatient = new YarnConfiguration(settings)
      Yarn.Impatience.foreach { case (key, value) => impatient.set(key, value) }
      val client = YarnClient.createYarnClient()
      try {
        client.init(impatient)
        client.start()
        Some(surveyed(client, driver))
      } finally client.stop()
    } catch {
      case Survivable(error) =>
        LoggerFactory.getLogger("stoker").info(s"YARN's resource manager did not say what would fit (${error.getClass.getSimpleName})")
        None
    }

  private def surveyed(client: YarnClient, driver: Option[Long]): YarnCluster = {
    val largest = client.createApplication().getNewApplicationResponse.getMaximumResourceCapability.getMemorySize
    val queue = Option(client.getQueueInfo(conf.get("spark.yarn.queue", "default")))
    val label = conf.getOption("spark.yarn.executor.nodeLabelExpression").orElse(queue.flatMap(own => Option(own.getDefaultNodeLabelExpression)))
      .map(_.trim).filterNot(_ == "<DEFAULT_PARTITION>").getOrElse("")
    val nodes = client.getNodeReports(NodeState.RUNNING).asScala.toVector.filter(_.getNodeLabels.asScala.headOption.getOrElse("") == label)
    val sizes = nodes.map(_.getCapability.getMemorySize)
    val free = nodes.map(node => (node.getCapability.getMemorySize - Option(node.getUsed).fold(0L)(_.getMemorySize)).max(0))
    val share = queue.flatMap(own => Option(own.getQueueConfigurations)).flatMap(all => Option(all.get(label))).map(_.getAbsoluteMaxCapacity).filter(_ > 0)
    val executors = SchedulerBackendUtils.getInitialTargetExecutorNumber(conf).max(1)
    val limits = largest +: queueLimits.filter(_ < largest)
    val most = (sizes.sum * share.fold(1.0)(_.toDouble)).round
    YarnCluster(least, step, limits, sizes, free, most, driver.getOrElse(masterAlone), driver.isDefined, executors)
  }

  /** Only an application that runs is told its own queue's largest container, so these come from the scheduler's file. */
  private def queueLimits: Seq[Long] = {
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
