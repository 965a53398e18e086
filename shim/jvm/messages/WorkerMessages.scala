package org.apache.spark.sql.execution.stoker

// Between an executor and its worker. `stoker.native.messages` has the same classes, and says what they mean.

case class Endpoint(port: Int, secret: String) extends Message

case class Container(
    manager: String,
    heap: Long,
    overhead: Long,
    offHeap: Long = 0,
    pyspark: Long = 0,
    rounding: Long = 0,
    added: Long = 0,
    note: String = "",
    runsPython: Boolean,
    filesInMemory: Boolean,
    virtualPercent: Option[Int],
    jvm: Long = 0)
  extends Message

case class Executor(cores: Int, jvmMemory: Long, pythonMemory: Long, container: Option[Container], gpus: Seq[String]) extends Message

case class UserCodeLists(modules: String, extensions: String) extends Message

case class WorkerLaunch(secret: String, folder: Option[String], executor: Executor, userCode: UserCodeLists, disk: String) extends Message

case class Spool(slot: Int, path: Option[String], broadcast: Option[String]) extends Message

case class TaskRequest(fragment: String, files: String, spools: Seq[Spool], sources: Option[Endpoint], readers: Seq[Int], shelf: Option[String] = None)
  extends Message

case class WorkerRequest(task: Option[TaskRequest], probe: Option[String]) extends Message

case class TaskMeasures(bytesRead: Long, rowsRead: Long, spillSize: Long, peakMemory: Long) extends Message

case class Ask(kind: String, table: Int, path: String, offset: Long, length: Int, call: Long) extends Message

case class SplitOrder(piece: Option[Int], path: String, size: Long, start: Long, end: Long, isUnreadable: Boolean) extends Message

case class FileVersion(size: Long, modified: Long, tag: Option[String]) extends Message
