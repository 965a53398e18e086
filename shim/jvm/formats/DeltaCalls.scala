package org.apache.spark.sql.execution.stoker

import java.lang.StackWalker.StackFrame

import scala.util.Try

/** What Delta's code is doing on this thread. It has no hook for another writer, so only the stack can tell. */
object DeltaCalls {
  val Package = "org.apache.spark.sql.delta."
  val Writer: String = Package + "files.DeltaFileFormatWriter$"

  private def innermost(walker: StackWalker): Option[StackFrame] =
    Option(walker.walk[StackFrame](_.filter(_.getClassName.startsWith(Package)).findFirst.orElse(null)))

  private def isWriter(frame: StackFrame) = frame.getClassName == Writer && frame.getMethodName == "write"

  def isPlanningWrite: Boolean = innermost(StackWalker.getInstance).exists { frame =>
    frame.getClassName == Package + "files.TransactionalWrite" && frame.getMethodName.contains("writeFiles")
  }

  def isSeekingWriter(search: AnyRef): Boolean =
    search.getClass.getName.contains("getWriteFilesOpt") && innermost(StackWalker.getInstance).exists(isWriter)

  /**
   * The variables of that call of Delta's writer, or none if this JVM does not show them. Compiled code keeps only
   * those that it has yet to use.
   */
  def writersVariables: Seq[AnyRef] = Try {
    val frames = Class.forName("java.lang.LiveStackFrame")
    def invoke(owner: AnyRef, name: String) = {
      val method = frames.getMethod(name)
      method.setAccessible(true)
      method.invoke(owner)
    }
    val walker = invoke(null, "getStackWalker").asInstanceOf[StackWalker]
    innermost(walker).filter(isWriter).toList.flatMap(invoke(_, "getLocals").asInstanceOf[Array[AnyRef]].toList)
  }.getOrElse(Nil)
}
