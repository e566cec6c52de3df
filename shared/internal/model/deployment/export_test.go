package deployment

// NamePattern is what CheckName accepts.
var NamePattern = validName.String()
