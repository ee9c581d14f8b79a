"""What SAP says a table or field is."""
