defaults: [train, _self_]

input: null # in place of data.table: a table, or a folder of patients to write cohort.csv for
