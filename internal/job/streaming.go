package job

// Streaming holds the settings of a job that follows Hadoop Streaming's byte rules.
type Streaming struct{}
