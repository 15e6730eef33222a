"""Reading, features and scoring on Spark, with the code that runs on one machine.

Spark only moves parcels between tasks, and keeps them. A parcel is a whole block of columns, so
the JVM never handles single transactions. These end up in partitions, each a stretch of time.
Only the DataFrame API is used, so a classic session and Spark Connect run the same code.
"""
