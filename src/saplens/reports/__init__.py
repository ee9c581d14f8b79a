"""What people read or deploy: workbooks, diagrams, dbt projects and DDL."""
