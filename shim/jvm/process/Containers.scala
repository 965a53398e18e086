package org.apache.spark.sql.execution.stoker

import org.apache.commons.lang3.reflect.FieldUtils
import org.apache.hadoop.conf.Configuration

import org.apache.spark.SparkConf
import org.apache.spark.internal.config._
import org.apache.spark.resource.{ExecutorResourceRequests, ResourceProfile}
import org.apache.spark.resource.ResourceProfile.{ExecutorResourcesOrDefaults, OVERHEAD_MEM}
import org.apache.spark.scheduler.{SparkListener, SparkListenerResourceProfileAdded}
import org.apache.spark.sql.execution.stoker.Reflection.Reflected
import org.apache.spark.util.Utils

/** The containers that Spark asks YARN or Kubernetes for. `conf` is the driver's own, before any is asked for. */
class Containers(conf: SparkConf, hadoop: Configuration) extends SparkListener {
  private val yarn = Some(conf).filter(_.get("spark.master") == "yarn").map(new Yarn(_, hadoop))
  private val inCluster = conf.get(SUBMIT_DEPLOY_MODE) == "cluster" || conf.getBoolean("spark.kubernetes.submitInDriver", false)
  private val language = conf.getOption("spark.kubernetes.resource.type")
  private val isPython = if (yarn.isDefined) conf.get(IS_PYTHON_APP) else language.contains("python")

  @volatile private var default = bySpark(ResourceProfile.getOrCreateDefaultProfile(conf))

  /** In cluster mode, Spark has set Kubernetes' own factor to 0.4 for a job in Python or R. */
  private def factor(role: String): Double =
    conf.getDouble(s"spark.$role.memoryOverheadFactor", if (yarn.isDefined) 0.1 else conf.getDouble("spark.kubernetes.memoryOverheadFactor", 0.1))

  /** Spark 3.5 has no such setting. */
  private def leastOverhead(role: String): Option[Long] =
    Some(s"spark.$role.minMemoryOverhead").filter(ConfigEntry.findEntry(_) != null).map(key => conf.get(ConfigEntry.findEntry(key)).toString.toLong)

  private def bySpark(profile: ResourceProfile): Container = {
    val arguments = Seq[Any](profile.id, profile.executorResources) ++ leastOverhead("executor") ++ Seq[Any](factor("executor"), conf, isPython, Map.empty)
    val own = ResourceProfile.call[ExecutorResourcesOrDefaults]("getResourcesForClusterManager", arguments: _*)
    container(own.executorMemoryMiB, own.memoryOverheadMiB).copy(offHeap = own.memoryOffHeapMiB, pyspark = own.pysparkMemoryMiB)
  }

  /** In client mode on Kubernetes, nothing tells the job's language. */
  private def container(heap: Long, overhead: Long) = Container(
    manager = if (yarn.isDefined) "YARN" else "Kubernetes",
    heap = heap,
    overhead = overhead,
    runsPython = if (yarn.isDefined) isPython else !language.contains("java"),
    filesInMemory = yarn.isEmpty && conf.getBoolean("spark.kubernetes.local.dirs.tmpfs", false),
    virtualPercent = yarn.flatMap(_.virtualPercent))

  /** The one that this JVM is in, if any. */
  val ofDriver: Option[Container] = if (!inCluster) None else {
    val heap = conf.get(DRIVER_MEMORY)
    val overhead = conf.get(DRIVER_MEMORY_OVERHEAD).getOrElse((heap * factor("driver")).toLong.max(leastOverhead("driver").getOrElse(384L)))
    Some(container(heap, overhead).copy(rounding = yarn.fold(0L)(_.rounded(heap + overhead) - heap - overhead), jvm = ProcessHandle.current.pid))
  }

  /** Asks for as much as the planner chooses. Gives the reason if a worker has no room even so. */
  def fit(planner: Planner): Option[String] = {
    val cluster = yarn.flatMap(_.cluster(ofDriver.map(own => own.heap + own.overhead)))
    val setsOverhead = conf.get(EXECUTOR_MEMORY_OVERHEAD).isDefined || conf.contains(EXECUTOR_MEMORY_OVERHEAD_FACTOR)
    val setsExecutors = conf.contains(EXECUTOR_INSTANCES) || Utils.isDynamicAllocationEnabled(conf)
    val settings = conf.getAll.filter(_._1.startsWith("spark.stoker.")).toMap
    planner.call[ContainerChoice](ContainerRequest(default, conf.get(EXECUTOR_CORES), setsOverhead, setsExecutors, cluster, settings)).toOption.flatMap { choice =>
      default = choice.container
      if (hasGrown) {
        conf.set(EXECUTOR_MEMORY_OVERHEAD, default.overhead + default.rounding + default.added)
        ResourceProfile.clearDefaultProfile() // Spark has kept the sizes that it first saw.
      }
      choice.refusal
    }
  }

  private def hasGrown = default.rounding + default.added > 0

  def of(profile: ResourceProfile): Container =
    if (profile.id == ResourceProfile.DEFAULT_RESOURCE_PROFILE_ID) default
    else if (profile.executorResources.contains(OVERHEAD_MEM)) bySpark(profile)
    else bySpark(profile).copy(overhead = default.overhead, rounding = default.rounding, added = default.added, note = default.note)

  /**
   * A profile that names no overhead would inherit the larger one, and might then fit no node. So it gets the one that
   * it would have had. Spark asks for a profile's executors from the management queue, after this has been called there.
   */
  override def onResourceProfileAdded(event: SparkListenerResourceProfileAdded): Unit = {
    val (profile, own) = (event.resourceProfile, event.resourceProfile.executorResources)
    val asksForExecutors = profile.id != ResourceProfile.DEFAULT_RESOURCE_PROFILE_ID && own.nonEmpty && Utils.isDynamicAllocationEnabled(conf)
    if (hasGrown && asksForExecutors && !own.contains(OVERHEAD_MEM)) {
      val overhead = new ExecutorResourceRequests().memoryOverhead(s"${default.overhead}m").requests
      FieldUtils.writeField(profile, "executorResources", own ++ overhead, true)
    }
  }
}

object Containers {
  def areUsed(conf: SparkConf): Boolean = conf.getOption("spark.master").exists(master => master == "yarn" || master.startsWith("k8s"))
}
