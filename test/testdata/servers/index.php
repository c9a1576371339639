<?php
echo file_get_contents("input.fifo");
