"""Reading, features and scoring on Spark, with the code that runs on one machine.

Spark only moves parcels between tasks, and keeps them. A parcel is a whole block of columns, so
the JVM never handles single rows. Transactions end up in partitions, each a stretch of time.
"""
