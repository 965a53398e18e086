"""Native UDFs, as a user would write them."""

import pyarrow.compute as pc

import stoker


@stoker.udf(takes=["decimal(7,2)", "bigint"], returns="double")
def scaled(price, factor):
    return pc.multiply(price.cast("float64"), factor.fill_null(1).cast("float64"))


@stoker.udf(takes=["string"], returns="string")
def shout(text):
    return pc.binary_join_element_wise(pc.utf8_upper(text), "!", "")


@stoker.udf(takes=["int"], returns="int")
def broken(_number):
    raise ArithmeticError("the user's own error")
