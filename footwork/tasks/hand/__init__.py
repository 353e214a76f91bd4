"""Tasks for a hand with fingers."""

SUMMARIES = {
    "leap-spin": "A LEAP hand turns an object, by joint readings alone",
}
